"""Python files that add passes, operations and model families, and may change the pipeline."""

from __future__ import annotations

import hashlib
import os
import sys
import traceback
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from ...errors import Fault, InputError

if TYPE_CHECKING:
    from xdsl.ir import Operation
    from xdsl.passes import ModulePass

    from ...frontends.custom import Definition
    from ...frontends.huggingface.decoder import Decoder

_Kind = TypeVar("_Kind")
EditPipeline: TypeAlias = "Callable[[list[ModulePass]], Sequence[ModulePass]]"
PluginSource: TypeAlias = "str | os.PathLike[str] | EditPipeline"


@dataclass(frozen=True)
class Plugin:
    """It holds its source, so that a worker with no shared disk can run it."""

    path: str
    source: bytes

    @classmethod
    def read(cls, path: Path) -> Plugin:
        try:
            return cls(str(path), path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read the plugin {path}: {error.strerror}") from None

    def classes(self, base: type[_Kind]) -> list[type[_Kind]]:
        """Those that it defines itself, and that have a name."""
        module = _executed(self)
        return [
            value
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, base)
            if value.__module__ == module.__name__ and hasattr(value, "name")
        ]

    @property
    def operations(self) -> dict[str, Definition]:
        """Its `OPERATIONS`, and each composite under its own name."""
        from ...dialects.graph import CompositeOp

        given = getattr(_executed(self), "OPERATIONS", {})
        if not isinstance(given, Mapping):
            raise InputError(f"{self.path}: OPERATIONS must map ONNX types to their definitions")
        found: dict[str, Definition] = {op.name: op for op in self.classes(CompositeOp)}
        for name, value in cast(Mapping[str, Any], given).items():
            found[name] = Path(self.path).parent / value if isinstance(value, str | Path) else value
        return found

    def edit(self, steps: list[ModulePass]) -> list[ModulePass]:
        from xdsl.passes import ModulePass

        if (change := getattr(_executed(self), "pipeline", None)) is None:
            return steps
        edited: Any = change(list(steps))
        if not isinstance(edited, list | tuple) or not all(
            isinstance(step, ModulePass) for step in cast(Iterable[object], edited)
        ):
            raise InputError(f"{self.path}: pipeline() must return a list of passes")
        return list(cast(Iterable[ModulePass], edited))


@dataclass(frozen=True)
class Plugins:
    all: tuple[Plugin, ...] = ()
    functions: tuple[EditPipeline, ...] = ()
    """They edit the pipeline after the files have."""

    @classmethod
    def read(cls, given: PluginSources) -> Plugins:
        if isinstance(given, Plugins):
            return given
        is_one = isinstance(given, str) or not isinstance(given, Iterable | None)
        entries = cast(Any, [given] if is_one else given)
        files: list[Plugin] = []
        functions: list[EditPipeline] = []
        for entry in cast(Iterable[Any], entries or ()):
            if isinstance(entry, str | os.PathLike):
                files.append(Plugin.read(Path(cast(str, entry))))
            elif callable(entry) and not isinstance(entry, type):
                functions.append(cast("EditPipeline", entry))
            else:
                raise InputError(
                    f"a plugin is a Python file, or a function that edits the list of passes, "
                    f"not {entry!r}"
                )
        return cls(tuple(files), tuple(functions))

    def __add__(self, other: Plugins) -> Plugins:
        return Plugins(self.all + other.all, self.functions + other.functions)

    @property
    def names(self) -> list[str]:
        functions = (getattr(function, "__name__", "function") for function in self.functions)
        return [*(plugin.path for plugin in self.all), *functions]

    @property
    def digests(self) -> list[str]:
        """Of each file's text. A function has only its name."""
        files = [hashlib.sha256(plugin.source).hexdigest()[:16] for plugin in self.all]
        return [*files, *self.names[len(files) :]]

    @property
    def paths(self) -> list[Path]:
        return [Path(plugin.path).absolute() for plugin in self.all]

    @property
    def edits_the_pipeline(self) -> bool:
        return bool(self.functions) or any(hasattr(_executed(x), "pipeline") for x in self.all)

    @property
    def only_edit_the_pipeline(self) -> bool:
        return self.edits_the_pipeline and not (self.all and (self.operations or self.families))

    @property
    def passes(self) -> list[type[ModulePass]]:
        from xdsl.passes import ModulePass

        return [step for plugin in self.all for step in plugin.classes(ModulePass)]

    @property
    def families(self) -> list[type[Decoder]]:
        from ...frontends.huggingface.decoder import Decoder

        return [family for plugin in self.all for family in plugin.classes(Decoder)]

    @property
    def ir_operations(self) -> list[type[Operation]]:
        from xdsl.ir import Operation

        return [op for plugin in self.all for op in plugin.classes(Operation)]

    @property
    def operations(self) -> dict[str, Definition]:
        return {name: x for plugin in self.all for name, x in plugin.operations.items()}

    def edit(self, steps: list[ModulePass]) -> list[ModulePass]:
        for plugin in self.all:
            steps = plugin.edit(steps)
        for function in self.functions:
            steps = expect_passes(
                function(list(steps)), "a function that edits the pipeline must return"
            )
        return steps


PluginSources: TypeAlias = "Plugins | PluginSource | Sequence[PluginSource] | None"


def expect_passes(given: object, demand: str) -> list[ModulePass]:
    from xdsl.passes import ModulePass

    steps = list(cast(Iterable[object], given)) if isinstance(given, Iterable) else [given]
    for step in steps:
        if not isinstance(step, ModulePass):
            raise InputError(f"{demand} a list of passes, such as [FusePass()], but has {step!r}")
    return cast(list[ModulePass], steps)


_RUNNING: set[str] = set()


@cache
def _executed(plugin: Plugin) -> ModuleType:
    module = ModuleType(f"sfumato_plugin_{hashlib.sha256(plugin.source).hexdigest()[:12]}")
    module.__file__ = plugin.path
    sys.modules[module.__name__] = module
    _RUNNING.add(plugin.path)
    try:
        code = compile(plugin.source, plugin.path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        message = getattr(error, "msg", error)
        raise InputError(f"{plugin.path}:{line}: {message}") from None
    with blaming_plugins():
        exec(code, vars(module))
    return module


@contextmanager
def blaming_plugins() -> Generator[None]:
    """An exception that passed through a plugin's code becomes an error at its last line there."""
    try:
        yield
    except (InputError, Fault):
        raise
    except Exception as error:
        frames = [x for x in traceback.extract_tb(error.__traceback__) if x.filename in _RUNNING]
        if not frames:
            raise
        raise InputError(
            f"{frames[-1].filename}:{frames[-1].lineno}: {type(error).__name__}: {error}"
        ) from None
