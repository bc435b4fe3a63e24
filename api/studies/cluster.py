"""Runs jobs on Dask: a cluster that starts here, or a scheduler that is running already."""

import asyncio
import importlib.util
import logging
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, TypeVar

from ...errors import Fault, InputError
from ..compiling.plugins import blaming_plugins

CONNECT_SECONDS = 5
PATIENCE_SECONDS = 30
"""How long a scheduler may be without any worker."""
_MAX_LOCAL = 8
_Result = TypeVar("_Result")


def expect_extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"this command needs {module}: pip install '.[tune]' in sfumato's folder"
        ) from None


class Workers:
    """In this process, one call after another."""

    count = 1

    def map(
        self,
        function: Callable[..., _Result],
        calls: Sequence[tuple[Any, ...]],
        on_progress: Callable[[int, int], None] | None = None,
    ) -> list[_Result]:
        results: list[_Result] = []
        for arguments in calls:
            if on_progress is not None:
                on_progress(len(results), len(calls))
            with blaming_plugins():
                results.append(function(*arguments))
        return results


def _call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
    """A user's error comes back as a value, which keeps it out of the worker's log."""
    try:
        with blaming_plugins():
            return function(*arguments), None
    except (InputError, Fault) as error:
        return None, error


class _DaskWorkers(Workers):
    def __init__(self, client: Any, place: str):
        self.client = client
        self.place = place
        self.distributed = expect_extra("distributed")
        self.count = self._wait_for_workers()

    def _wait_for_workers(self) -> int:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise InputError(
                    f"{self.place} has had no worker for {PATIENCE_SECONDS} s; start one with "
                    "`dask worker ADDRESS`"
                )
            time.sleep(0.2)
        return len(threads)

    def map(
        self,
        function: Callable[..., _Result],
        calls: Sequence[tuple[Any, ...]],
        on_progress: Callable[[int, int], None] | None = None,
    ) -> list[_Result]:
        """Every call carries its arguments, so that the scheduler can give it to another worker."""
        try:
            futures = [self.client.submit(_call, function, *x, pure=False) for x in calls]
            while pending := [future for future in futures if not future.done()]:
                if on_progress is not None:
                    on_progress(len(futures) - len(pending), len(futures))
                try:
                    self.distributed.wait(pending, timeout=2, return_when="FIRST_COMPLETED")
                except TimeoutError:
                    self._wait_for_workers()
            outcomes = self.client.gather(futures)
        except self.distributed.KilledWorker:
            raise InputError(
                f"{self.place}: a job keeps ending its worker; is memory short?"
            ) from None
        except ImportError as error:
            raise InputError(f"{self.place} or a worker lacks this sfumato: {error}") from None
        except (OSError, CancelledError) as error:
            raise InputError(f"{self.place} no longer answers: {error}") from None
        for _, error in outcomes:
            if error is not None:
                raise error
        return [result for result, _ in outcomes]


def _local_cluster(distributed: Any, count: int) -> Any:
    # Workers that are born ignoring Ctrl-C leave it to us, and print no tracebacks.
    is_main_thread = threading.current_thread() is threading.main_thread()
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main_thread else None
    try:
        return distributed.LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
    finally:
        if is_main_thread:
            signal.signal(signal.SIGINT, usual)


async def _greet(distributed: Any, address: str) -> None:
    """A client would wait for ever for a server that takes the call and says nothing."""
    async with distributed.rpc(address) as server:
        if (kind := (await server.identity())["type"]) != "Scheduler":
            raise InputError(f"that is a {kind}")


def default_worker_count(jobs: int) -> int:
    # Unlike `os.cpu_count`, Dask's count heeds a container's quota and the process's affinity.
    processors: int = expect_extra("dask.system").CPU_COUNT
    return max(min(processors, jobs, _MAX_LOCAL), 1)


WorkerCount = int | Literal["auto"] | None
"""Of a local cluster. `auto` is one for each processor, and None runs the jobs in this process."""


def local_workers() -> WorkerCount:
    """For a command that works without the extra `tune` too."""
    return "auto" if importlib.util.find_spec("distributed") else None


@contextmanager
def connect(scheduler: str | None, workers: WorkerCount, jobs: int) -> Generator[Workers]:
    """Without a `scheduler`, any `workers` are started on the loopback interface."""
    count = None if workers == "auto" else workers
    if count is not None and (scheduler is not None or type(count) is not int or count < 1):
        raise InputError("--workers takes a number from 1 up, and is not for use with --scheduler")
    if scheduler is None and workers is None:
        yield Workers()
        return
    distributed = expect_extra("distributed")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        count = count or default_worker_count(jobs)
        address = scheduler or stack.enter_context(_local_cluster(distributed, count))
        place = f"the scheduler at {scheduler}" if scheduler else "the local cluster"
        try:
            if scheduler is not None:
                greeting = asyncio.wait_for(_greet(distributed, scheduler), CONNECT_SECONDS)
                # In a notebook, this thread runs an event loop already.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, greeting).result()
            client = distributed.Client(address, timeout=PATIENCE_SECONDS)
        except TimeoutError:
            raise InputError(f"cannot reach {place}: no answer in {CONNECT_SECONDS} s") from None
        except Exception as error:  # Another service may answer with anything.
            raise InputError(f"cannot reach {place}: {error}") from None
        yield _DaskWorkers(stack.enter_context(client), place)
