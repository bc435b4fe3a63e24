"""The built-in families of language models, and the choice among them by `model_type`."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

from ....errors import InputError
from ...json_file import read_json
from ..decoder import Decoder
from ..settings import Settings
from .deepseek_v2 import DeepseekV2
from .deepseek_v3 import DeepseekV3
from .gemma3_text import Gemma3Text
from .granitemoe import GraniteMoe
from .llama import Llama
from .mistral import Ministral, Mistral
from .mixtral import Mixtral
from .qwen2 import Qwen2
from .qwen3 import Qwen3
from .qwen3_moe import Qwen3Moe

Families = Iterable[type[Decoder]]

_BUILT_IN = (
    Llama,
    Mistral,
    Qwen2,
    Ministral,
    Qwen3,
    Qwen3Moe,
    Mixtral,
    GraniteMoe,
    DeepseekV2,
    DeepseekV3,
    Gemma3Text,
)


def is_supported(path: Path, families: Families) -> bool:
    known = _by_name(families)
    try:
        return str(read_json(path).get("model_type")).lower() in known
    except InputError:
        return False


def read_decoder(path: Path, families: Families) -> Decoder:
    """A user's family comes before a built-in one of the same name."""
    known = _by_name(families)
    settings = Settings(path, read_json(path))
    try:
        name = settings.choice("model_type", None, known)
    except InputError as error:
        raise InputError(
            f"{error} as checkpoints. A plugin can add a family. `sfumato run` also takes other "
            "models as ONNX: export this one, for example with `optimum-cli export onnx`, and name "
            "the .onnx file"
        ) from None
    return known[name](settings)


def _by_name(families: Families) -> dict[str, type[Decoder]]:
    given = list(families) if isinstance(cast(object, families), Iterable) else [families]
    known: dict[str, type[Decoder]] = {}
    for family in cast(list[object], [*_BUILT_IN, *given]):
        if not (
            isinstance(family, type) and issubclass(family, Decoder) and hasattr(family, "name")
        ):
            raise InputError(
                f"a family is a subclass of sfumato.Decoder with a name, not {family!r}"
            )
        known[family.name.lower()] = family
    return known
