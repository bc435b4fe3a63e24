"""A language model's repository: its network, and what generating text needs beside that."""

from functools import cached_property
from typing import Any, cast

from ...dialects import binding
from ...dialects.model import WeightOp
from ...errors import InputError
from ..repository import Repository
from .config import read_config
from .network import build_network
from .text import Tokenizer
from .weights import WEIGHT_FILES, Weights


class Checkpoint:
    """Only config.json is read, or downloaded, until something needs more."""

    def __init__(self, repository: Repository):
        self.repository, self.config = repository, read_config(repository.file("config.json"))
        self.module = build_network(self.config)
        shapes = {
            op.key.data: binding.concrete_shape(op.result.type, {})
            for op in self.module.walk()
            if isinstance(op, WeightOp)
        }
        self.weights = Weights(repository, self.config, shapes)

    @property
    def has_weights(self) -> bool:
        return self.repository.optional_file(*WEIGHT_FILES) is not None

    @cached_property
    def has_tokenizer(self) -> bool:
        return self.repository.optional_file("tokenizer.json") is not None

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.repository)

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """generation_config.json has the last word, as in transformers."""
        given = self.repository.optional_json("generation_config.json").get("eos_token_id")
        given = self.config.end_tokens if given is None else given
        tokens = (
            cast(list[Any], given) if isinstance(given, list) else [given] * (given is not None)
        )
        if any(type(token) is not int for token in tokens):
            raise InputError(
                f"{self.repository.name}: eos_token_id is {given!r}, but must be a token id or a "
                "list of them"
            )
        return frozenset(cast(list[int], tokens))
