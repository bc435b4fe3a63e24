"""Between torch's tensors and NumPy's arrays. This module imports torch only when asked to."""

import importlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..dialects.common.elements import Array
from ..errors import InputError, first_line_of

_BITS_OF = {"bfloat16": "int16", "float8_e4m3fn": "uint8"}
"""NumPy has these types only through ml_dtypes, so torch hands them over as integers."""


def imported(module: str = "torch") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"a PyTorch model needs {error.name}: pip install '.[torch]' in sfumato's folder"
        ) from None


def is_from_torch(value: object) -> bool:
    """Whether its class, or a base of that, is one of torch's."""
    return any(kind.__module__.partition(".")[0] == "torch" for kind in type(value).__mro__)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, imported().Tensor)


def array_of(tensor: Any) -> Array:
    """It may share the tensor's memory."""
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in _BITS_OF:
        return tensor.numpy(force=True)
    bits = tensor.detach().view(getattr(imported(), _BITS_OF[name]))
    return bits.numpy(force=True).view(getattr(importlib.import_module("ml_dtypes"), name))


def tensor_of(array: Array) -> Any:
    torch = imported()
    name = array.dtype.name
    bits = torch.from_numpy(np.array(array).view(_BITS_OF.get(name, array.dtype)))
    return bits.view(getattr(torch, name))


def as_arrays(inputs: Mapping[str, Any]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, value in inputs.items():
        try:
            arrays[name] = array_of(value) if is_tensor(value) else value
        except (TypeError, RuntimeError) as error:  # It is sparse, say, or has no values.
            raise InputError(f"cannot read the input '{name}': {first_line_of(error)}") from None
    return arrays


def like_inputs(outputs: Mapping[str, Array], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Tensors, if any input is one."""
    if any(map(is_tensor, inputs.values())):
        return {name: tensor_of(array) for name, array in outputs.items()}
    return dict(outputs)
