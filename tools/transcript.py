"""What `sfumato generate` prints: the text as it comes, and then its times."""

import re
import sys
from collections.abc import Sequence
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from ..api.generating.generation import Generation, Listener, generate
from ..frontends.huggingface.families import Families
from ..frontends.load import load_checkpoint
from ..runtime.reports.summary import counted
from .printing.summary import print_rows, standard_output
from .progress import Status

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _printable(text: str) -> str:
    """A model may write anything, and a terminal would obey it."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class _Transcript(Listener):
    """A terminal shows a batch's texts growing together. A pipe gets one after the other."""

    def __init__(self, status: Status, prompts: Sequence[str], chat: bool):
        self.status = status
        self.simulating_kernel = status.counting("prefill: kernel")
        self.texts: list[str] = []
        for number, prompt in enumerate(prompts, 1):
            label = f"[{number}] " if len(prompts) > 1 else ""
            self.texts.append(label + _printable(prompt) + ("\n" if chat else ""))
        self.finished: set[int] = set()
        self.current = 0
        self.printed = 0
        is_live = len(prompts) > 1 and sys.stdout.isatty()
        self.live = Live(console=Console(), auto_refresh=False) if is_live else None

    def compiling(self, what: str) -> None:
        self.status.say(f"compiling: {what}")

    def loading(self) -> None:
        self.status.say("loading the weights, and the simulator (its first run builds it)")

    def simulating(self, done: int, total: int) -> None:
        self.simulating_kernel(done, total)

    def wrote(self, number: int, text: str, is_last: bool) -> None:
        self.status.stop()
        self.texts[number] += _printable(text)
        if is_last:
            self.finished.add(number)
        if self.live is not None:
            self.live.start()
            self.live.update(Group(*map(Text, self.texts)), refresh=True)
            return
        while self.current < len(self.texts):
            is_over = self.current in self.finished
            unprinted = self.texts[self.current][self.printed :]
            print(unprinted, end="\n" if is_over else "", flush=True)
            if not is_over:
                self.printed = len(self.texts[self.current])
                break
            self.current += 1
            self.printed = 0


def generate_aloud(
    model: str, prompts: Sequence[str], families: Families, chat: bool, **options: Any
) -> Generation:
    with Status() as status:
        status.say(f"loading {model}")
        transcript = _Transcript(status, prompts, chat)
        prompt = prompts[0] if len(prompts) == 1 else prompts
        try:
            return generate(
                load_checkpoint(model, families), prompt, chat=chat, on_text=transcript, **options
            )
        finally:
            if transcript.live is not None:
                transcript.live.stop()


def print_timing(generation: Generation) -> None:
    steps = generation.steps
    per_token = generation.time_per_token_us
    console = standard_output()
    prompt_tokens = sum(len(sequence.prompt_ids) for sequence in generation.sequences)
    decoded = sum(len(sequence.token_ids) - 1 for sequence in generation.sequences)
    rate = 1e6 * decoded / (sum(step.time_us for step in steps[1:]) or 1)
    peak = generation.hbm_gb_per_s
    rows = {
        "target": steps[0].target,
        "time to first token": f"{generation.time_to_first_token_us:.1f} us simulated, "
        f"for {counted(prompt_tokens, 'prompt token')}",
        "time per token": "no decode step ran"
        if per_token is None
        else f"{per_token:.1f} us simulated, {rate:,.0f} tokens/s",
        "HBM bandwidth": f"{generation.hbm_share:.0%} used, "
        f"{generation.hbm_share * peak:,.0f} of {peak:,.0f} GB/s",
        "launches": f"{sum(step.launches for step in steps)} for "
        f"{counted(len(steps), 'step')} of {len(steps[0].kernels)} kernels",
        "race check": steps[0].race_check,
    }
    if (how := generation.sampling) is not None:
        rows["sampled with"] = (
            f"--temperature {how.temperature} --top-k {how.top_k} --top-p {how.top_p} "
            f"--seed {how.seed}"
        )
    console.print()
    print_rows(rows, console)
    for warning in generation.warnings:
        print(f"warning: {_printable(warning)}", file=sys.stderr)
