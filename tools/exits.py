"""Turns sfumato's errors into a message and an exit status."""

import os
import sys
from collections.abc import Generator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

from ..api.storage import files
from ..errors import Fault, InputError


def _discard(stream: TextIO) -> None:
    """Send all further output to nowhere."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class _StandardOutput:
    """A command with files to write goes on when its reader has gone, as `head` does."""

    def __init__(self, stream: TextIO):
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _outliving_the_reader(self) -> Generator[None]:
        try:
            yield
        except BrokenPipeError:
            if not files.has_outputs():
                raise
            _discard(self._stream)

    def write(self, text: str) -> int:
        with self._outliving_the_reader():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._outliving_the_reader():
            self._stream.flush()


@contextmanager
def reporting_errors() -> Generator[None]:
    # A node's name may have letters that the terminal's encoding lacks.
    if (reconfigure := getattr(sys.stdout, "reconfigure", None)) is not None:
        reconfigure(errors="backslashreplace")
    try:
        with redirect_stdout(cast(TextIO, _StandardOutput(sys.stdout))):
            yield
        sys.stdout.flush()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Fault as fault:
        print(f"fault: {fault}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again at exit.
        _discard(sys.stdout)
        sys.exit(141)
    except OSError as error:
        # The system refused something, such as a path or more space for the standard output.
        name = "" if error.filename is None else f"{error.filename}: "
        print(f"error: {name}{error.strerror or error}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _discard(sys.stdout)
        sys.exit(2)
