"""From a prompt to token ids, and from new tokens to text."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from ...errors import InputError
from .repository import Repository
from .settings import Settings
from .tokenizer_classes import CODE_LLAMA, has_step
from .tokenizer_config import TOKENIZER_FILES, TokenizerConfig

_TEMPLATE_FILES = ("chat_template.jinja", "additional_chat_templates/default.jinja")
TEXT_FILES = (*TOKENIZER_FILES, *_TEMPLATE_FILES)
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_UNFINISHED_LETTER = "\ufffd"
_CLEANED_UP = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


class Tokenizer:
    def __init__(self, repository: Repository, config: Settings | None = None):
        """`config` is the model's config.json, which has a say in the tokenizer's class."""
        self.repository = repository
        files = TokenizerConfig(repository, config or Settings("config.json", {}))
        self._coder = files.build()
        self._settings = files.settings
        self._special_tokens = {name: token["content"] for name, token in files.named.items()}
        self._added = {token["content"] for token in files.tokens}
        self._is_code_llama = files.tokenizer_class is CODE_LLAMA

        decoder = files.document.get("decoder")
        self._is_byte_level = has_step(decoder, "ByteLevel")
        self._has_byte_tokens = has_step(decoder, "ByteFallback") or (
            files.tokenizer_class is not None and not self._is_byte_level
        )
        is_bpe = files.document.section("model").get("type", "BPE") == "BPE"
        insists = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
        self._cleans_up = bool(self._settings.get("clean_up_tokenization_spaces")) and (
            not is_bpe or bool(self._settings.get(insists))
        )

    def encode(self, prompt: str, chat: bool) -> list[int]:
        """A chat template spells its special tokens out, so none are added to it."""
        text = self._as_chat(prompt) if chat else prompt
        fill = self._special_tokens.get("fill_token")
        if self._is_code_llama and fill is not None and fill in text:
            raise InputError(
                f"the prompt has {fill}, but Code Llama's infilling is not implemented"
            )
        options = {"add_special_tokens": not chat}
        has_it_set = hasattr(self._coder, "encode_special_tokens")
        if self._settings.flag("split_special_tokens") and not has_it_set:
            options["encode_special_tokens"] = True
        try:
            ids = list(self._coder.encode(text, **options).ids)
        except Exception as error:  # The library raises plain exceptions.
            raise InputError(f"cannot tokenize {prompt[:40]!r}: {error}") from None
        if self._is_code_llama and not chat and "bos_token" in self._special_tokens:
            ids.insert(0, self._coder.token_to_id(self._special_tokens["bos_token"]))
        return ids

    def continuation(self, prompt: Sequence[int], new: Sequence[int]) -> str:
        """Decoded after its prompt, since a tokenizer may drop the space that starts a text."""
        before = self._decode(prompt)
        whole = self._decode([*prompt, *new])
        return whole[len(before) :] if whole.startswith(before) else self._decode(new)

    def settled_continuation(self, prompt: Sequence[int], new: Sequence[int]) -> str:
        """The start of `continuation` that no later token can change."""
        if self._cleans_up:
            return ""
        # A run of byte tokens is decoded as a whole, and one bad byte spoils all of it. Tokens
        # that give no text do not end the run.
        count = len(new)
        while count and (self._byte_of(new[count - 1]) or not self._text_of(new[count - 1], True)):
            count -= 1
        return self.continuation(prompt, new[:count]).rstrip(_UNFINISHED_LETTER)

    def ends_in(self, tokens: Sequence[int], texts: Sequence[str]) -> bool:
        """Whether one of these texts ends in the last token. Special tokens count as text."""
        last = self._bytes_of(tokens[-1])
        for wanted in (text.encode(errors="replace") for text in texts):
            before = b"".join(map(self._bytes_of, tokens[-len(wanted) : -1]))
            start = max(len(before) - len(wanted) + 1, 0)
            if wanted in before[start:] + last:
                return True
        return False

    def _decode(self, tokens: Sequence[int]) -> str:
        text: str = self._coder.decode(list(tokens))
        if self._cleans_up:
            for spaced in _CLEANED_UP:
                text = text.replace(spaced, spaced.strip())
        return text

    def _text_of(self, token: int, skip_special: bool) -> str:
        """The token's text in the middle of a text, where it keeps a space that it starts with."""
        once = self._coder.decode([token], skip_special_tokens=skip_special)
        return self._coder.decode([token, token], skip_special_tokens=skip_special)[len(once) :]

    def _byte_of(self, token: int) -> bytes | None:
        """The byte that a token such as <0xC3> stands for."""
        match = _BYTE_TOKEN.fullmatch(self._coder.id_to_token(token) or "")
        return bytes.fromhex(match[1]) if match and self._has_byte_tokens else None

    def _bytes_of(self, token: int) -> bytes:
        """A token may hold part of a letter, which has no text."""
        name: str = self._coder.id_to_token(token) or ""
        if self._is_byte_level and set(name) <= _byte_level_alphabet().keys():
            return bytes(_byte_level_alphabet()[letter] for letter in name)
        return self._byte_of(token) or self._text_of(token, False).encode()

    def _as_chat(self, prompt: str) -> str:
        from .chat import render_chat  # jinja2 is slow to import.

        key = "sanitize_control_tokens"
        controls = {*self._added, *map(str, self._settings.items("chat_control_tokens"))}
        if self._settings.get(key) and any(control in prompt for control in controls):
            raise self._settings.refuse(key, "which is not implemented for a prompt that has some")
        template = self._template()
        try:
            return render_chat(template, prompt, self._special_tokens)
        except Exception as error:  # A template is a program, and may fail in any way.
            raise InputError(
                f"the chat template of {self.repository.name} fails: {error}"
            ) from None

    def _template(self) -> str:
        if (path := self.repository.optional_file(*_TEMPLATE_FILES)) is not None:
            try:
                return path.read_text(encoding="utf-8-sig")
            except (OSError, UnicodeDecodeError) as error:
                raise InputError(f"cannot read {path}: {error}") from None
        given = self._settings.get("chat_template")
        if given is None:
            raise InputError(f"{self.repository.name} has no chat template; leave out --chat")
        for entry in self._settings.items("chat_template"):
            template = entry
            if isinstance(entry, dict):
                fields = cast(dict[str, Any], entry)
                is_default = fields.get("name") == "default"
                template = fields.get("template") if is_default else fields.get("default")
            if isinstance(template, str):
                return template
        raise self._settings.refuse("chat_template", "which has no template named default")


@cache
def _byte_level_alphabet() -> dict[str, int]:
    """The letter that stands for each byte. Those that do not print are moved up past 255."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    alphabet = {chr(byte): byte for byte in printable}
    return alphabet | {chr(256 + number): byte for number, byte in enumerate(others)}
