"""The rules of generation_config.json, applied as transformers applies them before it chooses."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from ...dialects.common.elements import Array
from .settings import Settings, is_number

GENERATION_CONFIG_FILE = "generation_config.json"
_USUAL_TOP_K = 50
_NO_LIMIT = 2**63

_Biases = dict[tuple[int, ...], float]
"""What to add to the score of a sequence's last token, where the others have just come."""


class GenerationConfig:
    """`do_sample` is ignored, since only the user turns sampling on."""

    def __init__(self, settings: Settings, vocabulary: int):
        _refuse_other_searches(settings)
        self.settings = settings
        self.vocabulary = vocabulary
        self.end_tokens = frozenset(self._tokens("eos_token_id"))
        self.stop_strings = settings.items("stop_strings")
        if not all(isinstance(text, str) and text for text in self.stop_strings):
            raise settings.refuse("stop_strings", "but must be a text or a list of them")

        self.biases = self._biases()
        self.prompt_reward = settings.number("encoder_repetition_penalty", 1)
        self.repetition_penalty = settings.number("repetition_penalty", 1)
        self.ngram_size = settings.count("no_repeat_ngram_size", 0, minimum=0)
        self.prompt_ngram_size = settings.count("encoder_no_repeat_ngram_size", 0, minimum=0)
        self.bad_words = self._bad_words()
        self.min_length = settings.count("min_length", 0, minimum=0)
        self.min_new_tokens = settings.count("min_new_tokens", 0, minimum=0)
        if settings.get("min_new_tokens") is not None:
            self.min_length = 0
        self.forced_first = self._tokens("forced_bos_token_id")
        self.forced_last = self._tokens("forced_eos_token_id")
        self.length_penalty = self._length_penalty()
        self.suppressed = self._tokens("suppress_tokens")
        self.suppressed_at_first = self._tokens("begin_suppress_tokens")

    def max_new_tokens(self, prompt_tokens: int) -> int:
        """The limit that the file sets, or a very large number."""
        if self.settings.get("max_new_tokens") is not None:
            return self.settings.count("max_new_tokens", maximum=_NO_LIMIT)
        max_length = self.settings.count("max_length", _NO_LIMIT, maximum=_NO_LIMIT)
        if max_length <= prompt_tokens:
            raise self.settings.refuse(
                "max_length", f"but the prompt has {prompt_tokens} tokens; give max-new-tokens"
            )
        return max_length - prompt_tokens

    def scores(
        self, logits: Array, prompt: Sequence[int], new: Sequence[int], is_last: bool
    ) -> Array:
        """The logits after each rule, in transformers' order. `new` has followed `prompt`."""
        scores = np.array(logits, np.float32)
        tokens = (*prompt, *new)
        _add_biases(scores, self.biases, tokens)
        _penalise(scores, prompt, 1 / self.prompt_reward)
        _penalise(scores, tokens, self.repetition_penalty)
        self._ban(scores, _ngram_ends(tokens, tokens, self.ngram_size))
        self._ban(scores, _ngram_ends(tuple(prompt), tokens, self.prompt_ngram_size))
        _add_biases(scores, self.bad_words, tokens)
        if len(tokens) < self.min_length or len(new) < self.min_new_tokens:
            self._ban(scores, self.end_tokens)
        if len(tokens) == 1:
            self._force(scores, self.forced_first)
        if is_last:
            self._force(scores, self.forced_last)
        self._favour_the_end(scores, len(new))
        self._ban(scores, self.suppressed)
        first_free = 1 if self.forced_first and len(prompt) == 1 else 0
        if len(new) == first_free:
            self._ban(scores, self.suppressed_at_first)
        return scores

    def _known(self, tokens: Iterable[int]) -> list[int]:
        return [token for token in tokens if 0 <= token < self.vocabulary]

    def _ban(self, scores: Array, tokens: Iterable[int]) -> None:
        scores[self._known(tokens)] = -math.inf

    def _force(self, scores: Array, tokens: Sequence[int]) -> None:
        if known := self._known(tokens):
            scores[:] = -math.inf
            scores[known] = 0

    def _favour_the_end(self, scores: Array, new_tokens: int) -> None:
        start, base = self.length_penalty
        if new_tokens > start:
            ends = [end for end in self._known(self.end_tokens) if np.isfinite(scores[end])]
            with np.errstate(over="ignore", invalid="ignore"):
                scores[ends] += np.abs(scores[ends]) * (np.power(base, new_tokens - start) - 1)

    def _tokens(self, key: str) -> list[int]:
        tokens = self.settings.items(key)
        if any(type(token) is not int for token in tokens):
            raise self.settings.refuse(key, "but must be a token id or a list of them")
        return tokens

    def _sequence(self, key: str, given: object) -> tuple[int, ...]:
        tokens = cast(list[Any], given) if isinstance(given, list) else []
        if not tokens or not all(type(x) is int and 0 <= x < self.vocabulary for x in tokens):
            raise self.settings.refuse(
                key, f"but each sequence must be a list of token ids below {self.vocabulary}"
            )
        return tuple(tokens)

    def _biases(self) -> _Biases:
        biases: _Biases = {}
        for entry in self.settings.items("sequence_bias"):
            pair = cast(list[Any], entry) if isinstance(entry, list) else []
            if len(pair) != 2 or not (is_number(pair[1]) or pair[1] in (math.inf, -math.inf)):
                raise self.settings.refuse(
                    "sequence_bias", "but must list pairs of token ids and a number"
                )
            biases[self._sequence("sequence_bias", pair[0])] = pair[1]
        return biases

    def _bad_words(self) -> _Biases:
        """An end token alone is never a bad word."""
        key = "bad_words_ids"
        words = [self._sequence(key, word) for word in self.settings.items(key)]
        end_words = {(token,) for token in self.end_tokens}
        return {word: -math.inf for word in words if word not in end_words}

    def _length_penalty(self) -> tuple[float, float]:
        """After how many new tokens the end tokens' scores start to grow, and by what base."""
        key = "exponential_decay_length_penalty"
        pair = self.settings.items(key) or [_NO_LIMIT, 1]
        if len(pair) != 2 or not all(map(is_number, pair)):
            raise self.settings.refuse(key, "but must be a start and a factor")
        return float(pair[0]), float(pair[1])


def _refuse_other_searches(settings: Settings) -> None:
    settings.refuse_if_set(
        "constraints", "force_words_ids", "dola_layers", "token_healing", "watermarking_config"
    )
    if settings.get("num_beams", 1) != 1:
        raise settings.refuse("num_beams", "but beam search is not implemented")
    if settings.get("guidance_scale", 1) != 1:
        raise settings.refuse("guidance_scale", "which is not implemented")
    if settings.get("penalty_alpha") and settings.get("top_k", _USUAL_TOP_K) not in (0, 1):
        raise settings.refuse("penalty_alpha", "but contrastive search is not implemented")
    if settings.get("cache_implementation") == "quantized":
        raise settings.refuse("cache_implementation", "which is not implemented")


def _ends_with(tokens: tuple[int, ...], end: tuple[int, ...]) -> bool:
    return not end or tokens[-len(end) :] == end


def _add_biases(scores: Array, biases: _Biases, tokens: tuple[int, ...]) -> None:
    for sequence, bias in biases.items():
        if _ends_with(tokens, sequence[:-1]):
            scores[sequence[-1]] += bias


def _penalise(scores: Array, tokens: Sequence[int], penalty: float) -> None:
    seen = np.unique(tokens)
    scores[seen] = np.where(scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty)


def _ngram_ends(text: tuple[int, ...], tokens: tuple[int, ...], size: int) -> list[int]:
    """The tokens that, after `tokens`, would repeat a run of `size` tokens in `text`."""
    if not size:
        return []
    runs = (text[start : start + size] for start in range(len(text) - size + 1))
    return [run[-1] for run in runs if _ends_with(tokens, run[:-1])]
