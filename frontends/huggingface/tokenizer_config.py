"""Puts together the tokenizer that transformers makes of a checkpoint's files."""

import importlib
import json
from collections.abc import Iterator
from typing import Any, cast

from ...errors import InputError
from ..json_file import read_json
from .repository import Repository
from .settings import Settings
from .tokenizer_classes import CODE_LLAMA, QWEN2, Document, choose_class

TOKENIZER_FILE = "tokenizer.json"
_SETTINGS_FILE = "tokenizer_config.json"
_SPECIAL_TOKENS_FILE = "special_tokens_map.json"
_ADDED_TOKENS_FILE = "added_tokens.json"
TOKENIZER_FILES = (TOKENIZER_FILE, _SETTINGS_FILE, _SPECIAL_TOKENS_FILE, _ADDED_TOKENS_FILE)
_STANDARD_NAMES = tuple(f"{x}_token" for x in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_EXTRA = "extra_special_tokens"
_ADDITIONAL = "additional_special_tokens"
"""The older name of `_EXTRA`."""
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class TokenizerConfig:
    """The settings, the special tokens and the added tokens that the files give together."""

    def __init__(self, repository: Repository, config: Settings):
        self.repository = repository
        self.path = repository.file(TOKENIZER_FILE)
        self.document = Settings(self.path, read_json(self.path))
        self.settings = self._optional(_SETTINGS_FILE)
        self.settings.refuse_if_set("fast_tokenizer_files", "fix_mistral_regex")
        self.tokenizer_class = choose_class(self.document, self.settings, config)

        # A list of the added tokens in the settings supersedes the two older files.
        self.is_old_layout = "added_tokens_decoder" not in self.settings.entries
        self.special_tokens_map = Settings(_SPECIAL_TOKENS_FILE, {})
        if self.is_old_layout:
            self.special_tokens_map = self._optional(_SPECIAL_TOKENS_FILE)
        self.named: dict[str, Document] = {}
        """The special tokens that have a name, such as `bos_token`."""
        self.unnamed: list[Document] = []
        self._read_special_tokens()
        self.tokens = self._tokens_to_add()

    def build(self) -> Any:
        """A `tokenizers.Tokenizer`."""
        library: Any = importlib.import_module("tokenizers")
        # A saved limit would cut a long prompt in silence.
        document: Document = {**self.document.entries, "truncation": None, "padding": None}
        if self.tokenizer_class is not None:
            document = self.tokenizer_class.rebuilt(document, self.settings)
        if self.tokenizer_class is CODE_LLAMA:
            document["post_processor"] = None  # It starts each text with its BOS, whatever this is.
        try:
            tokenizer = library.Tokenizer.from_str(json.dumps(document))
            tokenizer.add_tokens([library.AddedToken(**token) for token in self.tokens])
            if hasattr(tokenizer, "compile"):
                return tokenizer.compile()
            # transformers needs tokenizers 0.23, which has no compiled form.
            tokenizer.encode_special_tokens = self.settings.flag("split_special_tokens")
            return tokenizer
        except Exception as error:  # The library raises plain exceptions.
            raise InputError(f"{self.path} is not a valid tokenizer: {error}") from None

    def _tokens_to_add(self) -> list[Document]:
        """The added tokens, and then the special ones that are not among them."""
        tokens = [token for _, token in sorted(self._added_tokens().items())]
        present = {token["content"] for token in tokens}
        if self.tokenizer_class is None:
            present.update(token["content"] for token in self._tokens_in_the_document().values())
        unnamed = self.unnamed or _listed_tokens(self.special_tokens_map, _ADDITIONAL)
        special = [*self.named.values(), *unnamed]
        tokens += [token for token in special if token["content"] not in present]
        if self.tokenizer_class is QWEN2:  # It adds them once more, without their flags.
            tokens += [{"content": token["content"], "special": True} for token in special]
        named = {token["content"] for token in self.named.values()}
        return [{**x, "special": True} if x["content"] in named else x for x in tokens]

    def _optional(self, name: str) -> Settings:
        path = self.repository.optional_file(name)
        return Settings(name, {}) if path is None else Settings(path, read_json(path))

    def _read_special_tokens(self) -> None:
        """A later file has the last word. A null there takes away a token that the class has."""
        usual = self.tokenizer_class.special_tokens if self.tokenizer_class else dict[str, str]()
        named: dict[str, Document | None] = dict.fromkeys(_STANDARD_NAMES)
        named |= {name: {"content": text, "special": True} for name, text in usual.items()}
        for source in (self.settings, self.special_tokens_map):
            named.update(_named_tokens(source))
            extra = source.get(_EXTRA)
            if isinstance(extra, dict):
                section = source.section(_EXTRA)
                named |= {name: _special(section, name, x) for name, x in section.entries.items()}
            else:
                self.unnamed += _listed_tokens(source, _EXTRA)
            has_extra_list = isinstance(extra, list) and extra != []
            if source is self.settings and not has_extra_list:
                self.unnamed += _listed_tokens(source, _ADDITIONAL)
        self.named = {name: token for name, token in named.items() if token is not None}

    def _added_tokens(self) -> dict[int, Document]:
        """By the ids that the files give. Those only set the order in which they are added."""
        if not self.is_old_layout:
            section = self.settings.section("added_tokens_decoder")
            return {
                _token_id(section, key, key): _token(section, key, entry)
                for key, entry in section.entries.items()
            }
        listed = self._optional(_ADDED_TOKENS_FILE)
        special = {token["content"] for token in (*self.named.values(), *self.unnamed)}
        tokens: dict[int, Document] = {
            _token_id(listed, text, number): {"content": text, "special": text in special}
            for text, number in listed.entries.items()
        }
        return tokens | self._tokens_in_the_document()

    def _tokens_in_the_document(self) -> dict[int, Document]:
        tokens: dict[int, Document] = {}
        for entry in self.document.items("added_tokens"):
            token = _token(self.document, "added_tokens", entry)
            tokens[_token_id(self.document, "added_tokens", entry.get("id"))] = token
        return tokens


def _named_tokens(source: Settings) -> Iterator[tuple[str, Document | None]]:
    for name, value in source.entries.items():
        if name in _STANDARD_NAMES and value is None:
            yield name, None
        elif name in _STANDARD_NAMES or (name.endswith("_token") and type(value) in (str, dict)):
            yield name, _special(source, name, value)


def _listed_tokens(source: Settings, key: str) -> list[Document]:
    return [_special(source, key, entry) for entry in source.items(key)]


def _special(source: Settings, key: str, entry: object) -> Document:
    described = {"content": entry} if isinstance(entry, str) else entry
    return {**_token(source, key, described), "special": True}


def _token(source: Settings, key: str, entry: object) -> Document:
    """The arguments of a `tokenizers.AddedToken`."""
    fields = cast(Document, entry) if isinstance(entry, dict) else {}
    flags = {name: fields[name] for name in _FLAGS if fields.get(name) is not None}
    has_text = isinstance(fields.get("content"), str)
    if not has_text or not all(isinstance(flag, bool) for flag in flags.values()):
        raise source.refuse(key, "but a token needs a text as its content, and true or false flags")
    return {"content": fields["content"], **flags}


def _token_id(source: Settings, key: str, given: object) -> int:
    try:
        return int(str(given))
    except ValueError:
        raise source.refuse(key, f"but {given!r} is no token id") from None
