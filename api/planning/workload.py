"""The steps that serve a batch of equal requests."""

from collections import Counter
from dataclasses import dataclass

from ...errors import InputError
from ...frontends.huggingface.decoder import Decoder
from ..generating.decoding import blocks_for

_MANY_STEPS = 16
"""After so many full steps, the share of a last and smaller one is not worth simulating."""


@dataclass(frozen=True)
class Step:
    batch: int
    seq: int
    past: int

    @property
    def dims(self) -> dict[str, int]:
        return {"batch": self.batch, "seq": self.seq, "past": self.past}


@dataclass(frozen=True)
class Workload:
    prompt_tokens: int
    new_tokens: int
    prefill_tokens: int
    """The most that a replica takes in one step, unless a single prompt has more."""

    def check(self, decoder: Decoder) -> None:
        for name, count in vars(self).items():
            if type(count) is not int or count < 1:
                raise InputError(
                    f"--{name.replace('_', '-')} must be a whole number from 1 up, not {count!r}"
                )
        total = self.prompt_tokens + self.new_tokens
        if total > decoder.max_tokens:
            raise InputError(
                f"the prompt and the new tokens make {total}, but the model takes "
                f"{decoder.max_tokens} ({decoder.max_tokens_origin})"
            )

    def _prompts_in_a_step(self, replicas: int) -> int:
        return max(self.prefill_tokens // self.prompt_tokens, 1) * replicas

    def prefill(self, batch: int, replicas: int) -> dict[Step, float]:
        """Each kind of step that gives the batch its first tokens, with how often it runs."""
        size = self._prompts_in_a_step(replicas)
        full, rest = divmod(batch, size)
        if full >= _MANY_STEPS:
            return {Step(size, self.prompt_tokens, 0): batch / size}
        counts = Counter([size] * full + [rest] * (rest > 0))
        return {Step(prompts, self.prompt_tokens, 0): count for prompts, count in counts.items()}

    def decode(self, batch: int) -> Step:
        """The step halfway through, whose time is close to the mean of all."""
        return Step(batch, 1, self.prompt_tokens + (self.new_tokens - 1) // 2)

    def largest_steps(self, batch: int, replicas: int) -> list[dict[str, int]]:
        """The sizes at which memory peaks: with all prompts in the cache, and at the last token."""
        prompts = min(batch, self._prompts_in_a_step(replicas))
        filled = {"blocks": batch * blocks_for(self.prompt_tokens)}
        last = Step(batch, 1, self.prompt_tokens + self.new_tokens - 1)
        return [Step(prompts, self.prompt_tokens, 0).dims | filled, last.dims]
