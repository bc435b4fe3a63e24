"""`sfumato.generate`: text from a language model, with one launch for each token."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from numbers import Integral
from typing import Any, cast

import numpy as np

from ...dialects.common.elements import Array
from ...errors import InputError
from ...frontends.huggingface.checkpoint import Checkpoint
from ...frontends.load import load_checkpoint
from ...frontends.loaded import Model
from ...runtime.reports.report import Report
from ..compiler import compile
from ..compiling.plugins import Plugins
from ..program import Program
from .decoding import Batch, blocks_for, replicas_of
from .sampling import Sampling, choose_sampling

DEFAULT_NEW_TOKENS = 32
Prompt = str | Sequence[int]
_Draw = Callable[[Array], int]


@dataclass(frozen=True)
class Continuation:
    prompt_ids: list[int]
    token_ids: list[int]
    """The new ones, with the end token if it came."""
    text: str
    """Empty for a model without a tokenizer."""
    logits: list[Array]
    """The model's own for each token, before any rule of generation, with `keep_logits`."""


@dataclass(frozen=True)
class Generation:
    """`token_ids` and `text` have an entry for each prompt, unless a single one was given."""

    sequences: list[Continuation]
    steps: list[Report]
    """The prefill, and then each decode step."""
    hbm_gb_per_s: float
    """What the target's HBM can deliver."""
    is_batch: bool
    warnings: list[str] = field(default_factory=list[str])
    """Those of the checkpoint and of all steps, each once."""
    sampling: Sampling | None = None
    """The settings and the seed that give these tokens again. None if decoding was greedy."""
    citation: dict[str, Any] = field(default_factory=dict[str, Any], repr=False)

    def _each(self, values: list[Any]) -> Any:
        return values if self.is_batch else values[0]

    @property
    def token_ids(self) -> Any:
        return self._each([sequence.token_ids for sequence in self.sequences])

    @property
    def text(self) -> Any:
        return self._each([sequence.text for sequence in self.sequences])

    @property
    def time_to_first_token_us(self) -> float:
        return self.steps[0].time_us

    @property
    def time_per_token_us(self) -> float | None:
        """The mean of the decode steps, each of which serves the whole batch."""
        return float(np.mean([step.time_us for step in self.steps[1:]])) if self.steps[1:] else None

    @property
    def hbm_share(self) -> float:
        """Over the decode steps, or the prefill if there is none."""
        steps = self.steps[1:] or self.steps
        moved = sum(s.hbm_bytes for s in steps)
        time_us = sum(s.time_us for s in steps)
        return moved / time_us / 1e3 / self.hbm_gb_per_s

    def to_dict(self) -> dict[str, Any]:
        names = ("token_ids", "text", "time_to_first_token_us", "time_per_token_us", "hbm_share")
        return {
            **self.citation,
            **{name: getattr(self, name) for name in names},
            "prompt_ids": self._each([sequence.prompt_ids for sequence in self.sequences]),
            "warnings": self.warnings,
            "sampling": self.sampling and asdict(self.sampling),
            "steps": [step.to_dict() for step in self.steps],
        }


class Listener:
    """Is told how a generation goes."""

    def compiling(self, what: str) -> None: ...

    def loading(self) -> None: ...

    def simulating(self, done: int, total: int) -> None: ...

    def wrote(self, number: int, text: str, is_last: bool) -> None: ...


class _TextListener(Listener):
    def __init__(self, on_text: Callable[[int, str], None] | None):
        self.on_text = on_text

    def wrote(self, number: int, text: str, is_last: bool) -> None:
        if text and self.on_text is not None:
            self.on_text(number, text)


def generate(
    model: Program | Model | str | os.PathLike[str],
    prompt: Prompt | Sequence[Prompt],
    max_new_tokens: int | None = None,
    chat: bool = False,
    check: bool = True,
    on_text: Callable[[int, str], None] | Listener | None = None,
    forced: Sequence[int] | None = None,
    keep_logits: bool = False,
    dims: Mapping[str, int] | None = None,
    *,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    **options: Any,
) -> Generation:
    """Continue a prompt, or a list of them as one batch. Each is text or token ids.

    `on_text` gets a prompt's number and each new piece of its text. `forced` tokens are fed back in
    place of the chosen ones, which `token_ids` still gives, and no end token stops them. `dims` may
    give the cache's `blocks`. `options` are those of `compile`, unless `model` is compiled already.

    Decoding is greedy unless `temperature`, `top_k`, `top_p` or `seed` is given.
    """
    if unknown := options.keys() - inspect.signature(compile).parameters.keys():
        raise TypeError(f"generate() got an unexpected keyword argument '{min(unknown)}'")
    listener = on_text if isinstance(on_text, Listener) else _TextListener(on_text)
    model = (
        model
        if isinstance(model, Program | Model)
        else load_checkpoint(model, Plugins.read(options.get("plugins")).families)
    )
    if (checkpoint := model.checkpoint) is None:
        raise InputError("generate needs a language model's checkpoint, by folder or hub id")
    is_batch = not isinstance(prompt, str) and not any(isinstance(x, Integral) for x in prompt)
    given = cast(Sequence[Prompt], prompt if is_batch else [prompt])
    prompts = [_token_ids(checkpoint, one, chat, f"prompt {n + 1}") for n, one in enumerate(given)]
    if forced is not None:
        forced = _token_ids(checkpoint, forced, False, "forced")
    wanted = len(forced) if forced and max_new_tokens is None else max_new_tokens
    count = _new_tokens(checkpoint, prompts, wanted)
    blocks = _cache_blocks(prompts, count, dims or {})
    sampling = choose_sampling(
        temperature, top_k, top_p, seed, checkpoint.generation_config.settings
    )
    unused = checkpoint.weights.check()
    _expect_tokenizer_for_stop_strings(checkpoint)
    if isinstance(model, Model):
        program = compile(model, on_pass=lambda step: listener.compiling(step.name), **options)
    elif options:
        raise InputError(f"the program is compiled already, so {', '.join(options)} comes too late")
    else:
        program = model
    if replicas_of(program) > 1:
        blocks = _cache_blocks([max(prompts, key=len)] * len(prompts), count, dims or {})
    listener.loading()
    draws: list[_Draw | None] = [None] * len(prompts)
    if sampling is not None:
        draws = [partial(sampling.draw, generator=x) for x in sampling.generators(prompts)]
    writers = [
        _Writer(checkpoint, ids, forced, count, keep_logits, draw)
        for ids, draw in zip(prompts, draws, strict=True)
    ]
    batch = Batch(program, len(prompts), blocks, check)
    steps: list[Report] = []
    fed = dict(enumerate(prompts))
    while fed:
        result = batch.step(fed, listener.simulating)
        steps.append(result.report)
        for row, number in enumerate(list(fed)):
            writer = writers[number]
            best = int(result.outputs["next_token"][row])
            logits = result.outputs["logits"][row]
            _expect_finite(logits[best], len(steps), number, result.report)
            piece = writer.add(best, logits)
            listener.wrote(number, piece, writer.is_finished)
            if writer.is_finished:
                del fed[number]
            else:
                fed[number] = writer.fed[-1:]

    warnings = [*_unused_tensor_warnings(unused), *(x for step in steps for x in step.warnings)]
    return Generation(
        [writer.continuation() for writer in writers],
        steps,
        program.target.bandwidth.hbm_read_gb_per_s,
        is_batch,
        list(dict.fromkeys(warnings)),
        sampling,
        program.citation(max_new_tokens=count, chat=chat, check=check, dims={"blocks": blocks}),
    )


def _token_ids(checkpoint: Checkpoint, prompt: Prompt, chat: bool, name: str) -> list[int]:
    if chat and not isinstance(prompt, str):
        raise InputError(f"{name} is token ids, but a chat template needs text")
    ids = checkpoint.tokenizer.encode(prompt, chat) if isinstance(prompt, str) else list(prompt)
    if not ids:
        raise InputError(f"{name} is empty")
    size = checkpoint.decoder.vocabulary
    for token in cast(list[object], ids):
        if not isinstance(token, Integral) or not 0 <= int(token) < size:
            raise InputError(
                f"{name} has the token {token!r}, but the vocabulary is 0 to {size - 1}"
            )
    return list(map(int, ids))


def _new_tokens(
    checkpoint: Checkpoint, prompts: Sequence[Sequence[int]], wanted: int | None
) -> int:
    if not prompts:
        raise InputError("there is no prompt")
    if wanted is not None and (type(wanted) is not int or wanted < 1):
        raise InputError(f"max-new-tokens must be a whole number from 1 up, not {wanted!r}")
    longest = max(map(len, prompts))
    limit = checkpoint.decoder.max_tokens
    origin = checkpoint.decoder.max_tokens_origin
    room = limit - longest + 1  # The last token is never fed back.
    has = f"the prompt has {longest} tokens, and the model takes {limit} ({origin})"
    if room < 1:
        raise InputError(has)
    if wanted is not None and wanted > room:
        raise InputError(f"{has}, which leaves room for {room} new ones, not {wanted}")
    if wanted is not None:
        return wanted
    return min(DEFAULT_NEW_TOKENS, room, checkpoint.generation_config.max_new_tokens(longest))


def _expect_tokenizer_for_stop_strings(checkpoint: Checkpoint) -> None:
    rules = checkpoint.generation_config
    if rules.stop_strings and not checkpoint.has_tokenizer:
        raise rules.settings.refuse("stop_strings", "but the model has no tokenizer.json")


def _cache_blocks(prompts: Sequence[Sequence[int]], count: int, dims: Mapping[str, int]) -> int:
    needed = sum(blocks_for(len(ids) + count - 1) for ids in prompts)
    for name, size in dims.items():
        if name == "blocks" and size < needed:
            raise InputError(f"these prompts need a cache of {needed} blocks, not {size}")
        if name != "blocks" and (name, size) != ("batch", len(prompts)):
            raise InputError(
                f"generate cannot take {name}={size}: the prompts give every size but blocks"
            )
    return dims.get("blocks", needed)


def _expect_finite(largest: float, step: int, number: int, report: Report) -> None:
    if not np.isfinite(largest):
        raise InputError(
            f"new token {step} of prompt {number + 1} has a logit of {largest}. If the model's "
            "values overflow f16, use bf16 or f32"
            + "".join(f"\nwarning: {warning}" for warning in report.warnings)
        )


def _unused_tensor_warnings(unused: Sequence[str]) -> list[str]:
    if not unused:
        return []
    more = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
    return [f"the model of config.json does not use the checkpoint's tensor '{unused[0]}'{more}"]


class _Writer:
    """Chooses one prompt's tokens, and turns them into text as they come."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        prompt: list[int],
        forced: Sequence[int] | None,
        count: int,
        keep_logits: bool,
        draw: _Draw | None,
    ):
        self.draw = draw
        self.checkpoint = checkpoint
        self.rules = checkpoint.generation_config
        self.prompt = prompt
        self.forced = forced or ()
        self.count = count
        self.keep_logits = keep_logits
        self.chosen: list[int] = []
        self.fed: list[int] = []
        """What the model is given after the prompt: the forced tokens, and then the chosen ones."""
        self.logits: list[Array] = []
        self.text = ""
        self.is_finished = False

    def add(self, best: int, logits: Array) -> str:
        """Take a step's logits and their argmax. It returns the text that this settles."""
        position = len(self.chosen)
        is_last = position + 1 == self.count
        scores = self.rules.scores(logits, self.prompt, self.fed, is_last)
        if self.draw is not None:
            token = self.draw(scores)
        elif np.array_equal(scores, logits):
            token = best
        else:
            token = int(np.argmax(scores))
        self.chosen.append(token)
        self.fed.append(self.forced[position] if position < len(self.forced) else token)
        if self.keep_logits:
            self.logits.append(logits)
        self.is_finished = is_last or (not self.forced and self._has_ended())

        before = self.text
        self.text = self._decoded()
        return self.text[len(before) :]

    def continuation(self) -> Continuation:
        return Continuation(self.prompt, self.chosen, self.text, self.logits)

    def _has_ended(self) -> bool:
        if self.chosen[-1] in self.rules.end_tokens:
            return True
        if not self.rules.stop_strings:
            return False
        tokens = [*self.prompt, *self.chosen]
        return self.checkpoint.tokenizer.ends_in(tokens, self.rules.stop_strings)

    def _decoded(self) -> str:
        if not self.checkpoint.has_tokenizer:
            return ""
        tokenizer = self.checkpoint.tokenizer
        shown = self.chosen[:-1] if self.chosen[-1] in self.rules.end_tokens else self.chosen
        if self.is_finished:
            return tokenizer.continuation(self.prompt, shown)
        return tokenizer.settled_continuation(self.prompt, shown)
