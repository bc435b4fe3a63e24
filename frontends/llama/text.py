"""A checkpoint's tokenizer and chat template."""

import importlib
import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn, cast

from ...errors import InputError
from ..json_file import read_json
from ..repository import Repository


class Tokenizer:
    def __init__(self, repository: Repository):
        self.repository, path = repository, repository.file("tokenizer.json")
        library: Any = importlib.import_module("tokenizers")
        # A saved limit would cut a long prompt in silence.
        text = json.dumps({**read_json(path), "truncation": None, "padding": None})
        try:
            loaded = library.Tokenizer.from_str(text)
            # From tokenizers 1.0 on, only a compiled tokenizer can encode.
            self._coder = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # The library raises plain exceptions.
            raise InputError(f"{path} is not a valid tokenizer: {error}") from None

    def encode(self, prompt: str, chat: bool) -> list[int]:
        """A chat template spells its special tokens out, so none are added to it."""
        text = self._as_chat(prompt) if chat else prompt
        try:
            return list(self._coder.encode(text, add_special_tokens=not chat).ids)
        except Exception as error:
            raise InputError(f"cannot tokenize {prompt[:40]!r}: {error}") from None

    def continuation(self, prompt: Sequence[int], new: Sequence[int]) -> str:
        """Decoded after its prompt, since a tokenizer may drop the space that starts a text."""
        before, whole = (self._coder.decode(list(ids)) for ids in (prompt, [*prompt, *new]))
        return whole[len(before) :] if whole.startswith(before) else self._coder.decode(list(new))

    def _as_chat(self, prompt: str) -> str:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        settings = self.repository.optional_json("tokenizer_config.json")
        tokens = {
            key: cast(dict[str, Any], value).get("content") if isinstance(value, dict) else value
            for key, value in settings.items()
            if key.endswith("_token") and value is not None
        }
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        source = _template(self.repository.optional_file("chat_template.jinja"), settings)
        if source is None:
            raise InputError(f"{self.repository.name} has no chat template; leave out --chat")
        try:
            return environment.from_string(source).render(
                messages=[{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                tools=None,
                raise_exception=_raise,
                strftime_now=datetime.now().strftime,
                **tokens,
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise InputError(
                f"the chat template of {self.repository.name} fails: {error}"
            ) from None


def _template(path: Path | None, settings: dict[str, Any]) -> str | None:
    if path is not None:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    found = settings.get("chat_template")
    for entry in cast(list[Any], found) if isinstance(found, list) else ():
        if isinstance(entry, dict) and cast(dict[str, Any], entry).get("name") == "default":
            found = cast(dict[str, Any], entry).get("template")
    return found if isinstance(found, str) else None


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
