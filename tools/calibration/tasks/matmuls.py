"""Plain, quantised and grouped matrix products."""

from dataclasses import dataclass
from itertools import product

from xdsl.ir import SSAValue

from ....dialects.common.elements import Element
from ....dialects.common.emitter import ceil_div
from ..kernel_builder import element_named
from ..task import FRACTAL_ROWS, Operand, Task, Unsupported
from .builder import Recipe, TaskBuilder, element_of


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    transposes_a: bool
    transposes_b: bool


def _common_size(*sides: tuple[Operand, int]) -> int | None:
    """The size that these axes share, given that a fractal operand's are padded."""
    size = min(operand.shape[axis] for operand, axis in sides)
    for operand, axis in sides:
        block = max(operand.stored[-1], FRACTAL_ROWS) if operand.is_fractal else 1
        if operand.shape[axis] - size >= block:
            return None
    return size


def product_of(task: Task) -> Product:
    """A square operand does not show whether it is transposed, and counts as not."""
    a = task.input(0, rank=2)
    b = task.input(1, rank=2)
    result = task.output(rank=2)
    for transposes_a, transposes_b in product((False, True), repeat=2):
        a_rows, a_depth = (-1, -2) if transposes_a else (-2, -1)
        b_depth, b_columns = (-1, -2) if transposes_b else (-2, -1)
        m = _common_size((a, a_rows), (result, -2))
        n = _common_size((b, b_columns), (result, -1))
        k = _common_size((a, a_depth), (b, b_depth))
        if m and n and k:
            return Product(m, n, k, transposes_a, transposes_b)
    raise task.misfit()


def _matrix(b: TaskBuilder, index: int, rows: int, columns: int, is_transposed: bool) -> SSAValue:
    operand = b.task.input(index)
    own = (columns, rows) if is_transposed else (rows, columns)
    x = b.argument(element_named(operand.dtype), (*operand.shape[:-2], *own))
    return b.flipped(x) if is_transposed else x


def _factors(b: TaskBuilder) -> tuple[SSAValue, SSAValue, Product]:
    sizes = product_of(b.task)
    left = _matrix(b, 0, sizes.m, sizes.k, sizes.transposes_a)
    right = _matrix(b, 1, sizes.k, sizes.n, sizes.transposes_b)
    return left, right, sizes


def _join(b: TaskBuilder, function: str, y: SSAValue, index: int, *shape: int) -> SSAValue:
    """`y` with an optional scale or bias applied. It has `shape`, or is one number."""
    if not b.task.has(index):
        return y
    operand = b.task.inputs[index]
    # A 64-bit scale is a float with its rounding mode, packed for the fixpipe.
    element = Element.F32 if "int64" in operand.dtype else element_named(operand.dtype)
    x = b.argument(element, shape if operand.count > 1 else ())
    if not element_of(x).is_float or not element_of(y).is_float:
        x = b.cast(x, Element.F32)
        y = b.cast(y, Element.F32)
    return b.apply(function, y, x)


def _stored(b: TaskBuilder, y: SSAValue) -> SSAValue:
    return b.cast(y, element_named(b.task.output().dtype))


def _matmul(b: TaskBuilder) -> list[SSAValue]:
    left, right, sizes = _factors(b)
    return [_stored(b, _join(b, "add", b.matmul(left, right), 2, sizes.n))]


def _gemm(b: TaskBuilder) -> list[SSAValue]:
    """Adds the product to a whole matrix, which is the largest of the other inputs."""
    left, right, sizes = _factors(b)
    b.task.expect(len(b.task.inputs) > 2)
    addend = max(range(2, len(b.task.inputs)), key=lambda index: b.task.inputs[index].count)
    is_matrix = b.task.inputs[addend].count >= sizes.m * sizes.n
    shape = (sizes.m, sizes.n) if is_matrix else (sizes.n,)
    return [_stored(b, _join(b, "add", b.matmul(left, right), addend, *shape))]


def _quant_matmul(b: TaskBuilder) -> list[SSAValue]:
    """The inputs are the factors, a scale, an offset, a bias and a scale for each token."""
    left, right, sizes = _factors(b)
    y = _join(b, "mul", b.matmul(left, right), 2, sizes.n)
    y = _join(b, "mul", y, 5, sizes.m, 1)
    y = _join(b, "add", _join(b, "add", y, 3, sizes.n), 4, sizes.n)
    return [_stored(b, y)]


def _weight_quant_matmul(b: TaskBuilder) -> list[SSAValue]:
    """The inputs are the factors, the weights' scale and offset, and at place 6 a bias."""
    left, right, sizes = _factors(b)
    groups = max(b.task.input(2).count // sizes.n, 1)
    weights = b.reshape(b.cast(right, element_of(left)), (groups, sizes.k // groups, sizes.n))
    weights = _join(b, "add", weights, 3, groups, 1, sizes.n)
    weights = _join(b, "mul", weights, 2, groups, 1, sizes.n)
    weights = b.reshape(b.cast(weights, element_of(left)), (sizes.k, sizes.n))
    return [_stored(b, _join(b, "add", b.matmul(left, weights), 6, sizes.n))]


def _grouped_matmul(b: TaskBuilder) -> list[SSAValue]:
    """The groups share the tokens evenly. With fewer tokens than groups, each token has its own.

    The inputs are the factors, a bias, a scale, and at place 8 a scale for each token.
    """
    sizes = product_of(b.task)
    x, weights = b.task.inputs[:2]
    result = b.task.output()
    ranks = (len(x.shape), len(weights.shape), len(result.shape))
    if ranks == (2, 3, 2):
        groups = min(weights.shape[0], sizes.m)
        rows = ceil_div(sizes.m, groups)
        depth = sizes.k
    elif ranks == (2, 2, 3):
        # The gradient of the weights sums over each group's tokens.
        groups = result.shape[0]
        rows = sizes.m
        depth = ceil_div(sizes.k, groups)
    else:
        raise Unsupported(f"{b.task.kind} on lists of matrices")

    def stack(operand: Operand, height: int, width: int, is_transposed: bool) -> SSAValue:
        own = (width, height) if is_transposed else (height, width)
        value = b.argument(element_named(operand.dtype), (groups, *own))
        return b.flipped(value) if is_transposed else value

    left = stack(x, rows, depth, sizes.transposes_a)
    right = b.cast(stack(weights, depth, sizes.n, sizes.transposes_b), element_of(left))
    y = _join(b, "add", b.matmul(left, right), 2, groups, 1, sizes.n)
    y = _join(b, "mul", y, 3, groups, 1, sizes.n)
    y = _join(b, "mul", y, 5, groups, 1, sizes.n)
    return [_stored(b, _join(b, "mul", y, 8, groups, rows, 1))]


RECIPES: dict[str, Recipe] = {
    "matmul": _matmul,
    "batch_matmul": _matmul,
    "gemm": _gemm,
    "quant_matmul": _quant_matmul,
    "weight_quant_matmul": _weight_quant_matmul,
    "grouped_matmul": _grouped_matmul,
}
