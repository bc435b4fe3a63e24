"""The options of `compile` that a study holds fixed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...analysis.module_target import target_name_of
from ...errors import InputError
from ...frontends.load import ModelSource
from ...frontends.loaded import Model
from ...targets import Target, load_target
from ..compiling.loading import loaded
from ..compiling.options import Options, choose
from ..compiling.plugins import Plugins
from ..storage import files
from ..storage.source_files import files_of_model
from .jobs import Bundle, Job, portable

_DEFAULTS: dict[str, Any] = {
    "target": None,
    "dtype": None,
    "quantize": None,
    "kv_dtype": None,
    "disable": (),
    "cores": None,
    "superkernels": (),
    "chips": None,
    "tp": None,
}
_PLUGINS = ("plugins", "edit_pipeline")


@dataclass(frozen=True)
class Setup:
    options: Options
    plugins: Plugins

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Setup:
        if unknown := sorted(given.keys() - {*_DEFAULTS, *_PLUGINS}):
            raise InputError(
                f"unknown option '{unknown[0]}'; of the options of compile, a study takes "
                f"{', '.join([*_DEFAULTS, *_PLUGINS])}"
            )
        values = {name: given.get(name, default) for name, default in _DEFAULTS.items()}
        if values["target"] is not None:
            values["target"] = load_target(values["target"]).name
        plugins = Plugins.read(given.get("plugins")) + Plugins.read(given.get("edit_pipeline"))
        return cls(Options.checked(**values, dims=None, to="aicore"), plugins)

    @property
    def keywords(self) -> dict[str, Any]:
        """For `compile`, and for a citation."""
        return {
            **{name: getattr(self.options, name) for name in _DEFAULTS},
            "plugins": self.plugins,
        }

    def load(self, source: ModelSource) -> Model:
        """No output of the study may then replace the model's files."""
        model = loaded(source, self.plugins)
        files.protect(*files_of_model(model), *self.target_for(model).files, *self.plugins.paths)
        return model

    def target_for(self, model: Model) -> Target:
        return load_target(self.options.target or target_name_of(model.module))

    def job(self, model: Model, cache: str = "cold") -> Job:
        options = self.options
        target = self.target_for(model)
        return Job(
            Bundle.of(model, self.plugins, target.name, options.cores),
            portable(target),
            options.dtype,
            options.quantize,
            options.cores,
            tuple(sorted(options.disable)),
            options.superkernels,
            choose("cache state", cache, ("cold", "warm")),
            options.kv_dtype,
            options.chips,
            options.tp,
        )
