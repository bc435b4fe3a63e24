"""Shows what long work is doing, on a terminal only."""

import sys
from collections.abc import Callable
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


class Status:
    def __init__(self) -> None:
        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
        )
        console = Console(stderr=True)
        self._progress = Progress(
            *columns, console=console, transient=True, disable=not sys.stderr.isatty()
        )
        self._task = self._progress.add_task("", total=None)

    def __enter__(self) -> Self:
        if not self._progress.disable:
            self._progress.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.stop()

    def stop(self) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def say(self, text: str) -> None:
        self._progress.update(self._task, description=text)

    def start_simulating(self) -> None:
        self.say("starting the simulator (the first run builds it, in a minute or two)")

    def counting(self, what: str) -> Callable[[int, int], None]:
        def show(done: int, total: int) -> None:
            text = f"{what} {done} of {total}"
            self._progress.update(self._task, description=text, completed=done, total=total + 1)

        return show
