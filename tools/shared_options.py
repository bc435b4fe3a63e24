"""The options that all the compiling commands take, and the work that they lead to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..api.compiling.plugins import Plugins
from ..api.storage import files
from ..errors import InputError
from ..targets import load_target

if TYPE_CHECKING:
    from ..api.compiling.options import Options
    from ..api.program import Program
    from ..frontends.loaded import Model
    from .progress import Status


@dataclass(frozen=True)
class Shared:
    """What was typed, and the work that it leads to."""

    target: str | None = None
    dtype: str | None = None
    quantize: str | None = None
    kv_dtype: str | None = None
    cores: int | None = None
    chips: int | None = None
    tp: int | None = None
    disable: list[str] | None = None
    scopes: list[str] | None = None
    plugin_files: list[Path] | None = None
    operations: list[str] | None = None
    constants: Path | None = None

    @cached_property
    def plugins(self) -> Plugins:
        return Plugins.read(self.plugin_files)

    @property
    def options(self) -> dict[str, Any]:
        """For `compile`."""
        return {
            "target": self.target,
            "dtype": self.dtype,
            "quantize": self.quantize,
            "kv_dtype": self.kv_dtype,
            "cores": self.cores,
            "chips": self.chips,
            "tp": self.tp,
            "disable": self.disable or (),
            "superkernels": self.scopes or (),
            "plugins": self.plugins,
        }

    @property
    def checked(self) -> Options:
        from ..api.compiling.options import Options

        given = {name: value for name, value in self.options.items() if name != "plugins"}
        return Options.checked(**given, dims=None, to="aicore")

    def load(self, source: str, status: Status, is_baseline: bool = False) -> Model:
        """A baseline is only compared with, and need not use what `--operation` defines."""
        status.say(f"loading {source}")
        from ..api.storage.npz import read_arrays
        from ..api.storage.source_files import files_of_model
        from ..frontends.custom import Definition, WithLibrary
        from ..frontends.load import load

        self.protect(source)
        named: dict[str, Definition] = {}
        for entry in self.operations or ():
            kind, _, path = entry.partition("=")
            if not (kind and path):
                raise InputError(f"--operation takes TYPE=FILE.mlir, not '{entry}'")
            named[kind] = path
        if is_baseline:
            definitions = WithLibrary({}, self.plugins.operations | named)
        else:
            definitions = WithLibrary(named, self.plugins.operations)
        files.protect(*(Path(x) for x in definitions.values() if isinstance(x, str | Path)))
        model = load(source, definitions, self.plugins.families)
        files.protect(*files_of_model(model), *load_target(self.target_for(model)).files)
        return model if self.constants is None else model.bind(read_arrays(self.constants))

    def protect(self, source: str) -> None:
        """Declare the inputs that are known before the model is loaded."""
        from ..api.storage.source_files import files_of_source

        files.protect(*files_of_source(source), *self.plugin_files or ())
        if self.target is not None:
            files.protect(*load_target(self.target).files)

    def compile(self, model: Model, status: Status, **further: Any) -> Program:
        from ..api.compiler import compile

        options = self.options | further
        return compile(model, on_pass=lambda x: status.say(f"compiling: {x.name}"), **options)

    def target_for(self, model: Model) -> str:
        from ..analysis.module_target import target_name_of

        return self.target or target_name_of(model.module)
