"""Loads a model for the functions that take one in any form."""

from pathlib import Path

from ...frontends.custom import WithLibrary
from ...frontends.load import ModelSource, load
from ...frontends.loaded import Model
from .plugins import Plugins


def loaded(model: ModelSource, plugins: Plugins) -> Model:
    if isinstance(model, Model):
        return model
    return load(model, WithLibrary({}, plugins.operations), plugins.families)


def name_of_model(model: Model) -> str:
    if model.checkpoint is not None:
        return Path(model.checkpoint.repository.name).name or model.checkpoint.folder.name
    return model.files[0].name if model.files else "model"


def described(model: Model) -> dict[str, object]:
    """For a citation. The digest leaves the weights' values out."""
    return {"model": name_of_model(model), "model_digest": model.source_digest}
