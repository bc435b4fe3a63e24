"""A file of HIVM that a user gives to `sfumato run`, with the arguments of one launch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...dialects.common.elements import Array, Element
from ...errors import InputError
from ...targets import Target
from ..excerpts import showing_source
from ..loaded import Model, digest_of
from ..mlir import is_hivm
from ..text_file import read_text
from ..triton.arguments import POINTEES, check_grid
from ..triton.launch_module import dimensions_for
from ..triton.signature import ArrayArgument, ScalarArgument, Signature
from .arithmetic import bits_of
from .functions import Functions, own_arguments
from .ir import MemRefType, Unsupported, Value
from .kernel import import_kernel
from .reading.parser import parse_module
from .views import ELEMENTS, is_float, width_of


@dataclass(frozen=True)
class HivmLaunch:
    model: Model
    inputs: dict[str, Array]
    """Flat, as the model takes them."""
    dims: dict[str, int]
    """The scalars and the grid."""
    arrays: dict[str, Array]
    """As the user gave them."""

    def as_given(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """The arrays that the kernel has written, in the user's shapes and types."""
        given = self.arrays
        return {
            name: x.astype(given[name].dtype).reshape(given[name].shape)
            for name, x in outputs.items()
        }


def load_hivm(
    path: Path, grid: Sequence[int], given: Mapping[str, Array], target: Target
) -> HivmLaunch:
    """`given` has each argument by its name in the file, or else as `arr_0`, `arr_1` and so on."""
    sizes = check_grid([*grid, 1, 1][:3])
    text = read_text(path)
    if not is_hivm(text):
        raise InputError(f"{path} holds no HIVM, and only that takes a grid")
    with showing_source(text, str(path)):
        functions = Functions.of(parse_module(text, str(path)))
        values = own_arguments(functions.first)
        named = _by_argument(values, given, path)
        arguments: list[ArrayArgument | ScalarArgument] = []
        inputs: dict[str, Array] = {}
        scalars: dict[str, int] = {}
        for value in values:
            try:
                if value.is_memref:
                    argument, inputs[value.name] = _array(value, named[value.name])
                else:
                    argument, scalars[value.name] = _scalar(value, named[value.name])
            except Unsupported as reason:
                raise functions.first.error(f"argument '{value.name}': {reason}") from None
            arguments.append(argument)
        signature = Signature(tuple(arguments))
        module = import_kernel(functions, signature, target)
    lengths = {name: array.size for name, array in inputs.items()}
    model = Model(module, {}, None, digest_of(text.encode()), files=(path.absolute(),))
    return HivmLaunch(model, inputs, dimensions_for(signature, lengths, scalars, sizes), named)


def _by_argument(
    values: Sequence[Value], given: Mapping[str, Array], path: Path
) -> dict[str, Array]:
    names = [value.name for value in values]
    positional = [f"arr_{number}" for number in range(len(values))]
    if set(given) == set(positional):
        return {name: given[key] for name, key in zip(names, positional, strict=True)}
    if set(given) == set(names):
        return dict(given)
    wanted = ", ".join(f"{value.name} ({_described(value)})" for value in values)
    raise InputError(
        f"{path} takes {wanted or 'no arguments'}, but the inputs are "
        f"{', '.join(given) or 'missing'}; give each by its name or all in this order, and "
        "the arrays that it writes too"
    )


def _described(value: Value) -> str:
    try:
        return f"an array of {MemRefType.of(value.type).element}"
    except Unsupported:
        return f"one {value.type}"


def _array(value: Value, array: Array) -> tuple[ArrayArgument, Array]:
    type = MemRefType.of(value.type).element
    element = Element.I8 if type in ("i1", "ui8") else ELEMENTS.get(type)
    if element is None:
        raise Unsupported(f"the simulated chip has no arrays of {type}")
    _, given_element = POINTEES.get(array.dtype.name, ("", None))
    # A .npz file cannot hold bf16, so f32 stands for it.
    if given_element is not element and (element, given_element) != (Element.BF16, Element.F32):
        wanted = "float32, for bf16" if element is Element.BF16 else element.dtype.name
        raise Unsupported(f"it must hold {wanted}, not {array.dtype.name}")
    argument = ArrayArgument(value.name, f"*{type}", element, value.name)
    return argument, array.astype(element.dtype).ravel()


def _scalar(value: Value, array: Array) -> tuple[ScalarArgument, int]:
    kinds = "biuf" if is_float(value.type) else "biu"
    if array.size != 1 or array.dtype.kind not in kinds:
        raise Unsupported(
            f"it must be one {value.type}, not {array.dtype.name} of the shape {list(array.shape)}"
        )
    if is_float(value.type):
        bits = bits_of(float(array.item()), "f32")
        return ScalarArgument(value.name, "fp32", bits < 0), bits
    number = int(array.item())
    width = width_of(value.type)
    # HIVM's integers have no sign, so the number may be meant either way.
    if not -(2 ** (width - 1)) <= number < 2**width:
        raise Unsupported(f"{number} does not fit an {value.type}")
    if width == 1:
        number = abs(number)
    elif number >= 2 ** (width - 1):
        number -= 2**width
    return ScalarArgument(value.name, f"i{width}", number < 0), number
