"""Converters for the operations that work along axes: reductions, scans, softmax and norms."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import onnx
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....dialects.graph.primitives import with_size
from ....dialects.model import TensorType
from ....errors import InputError
from ..node import Converter, Node, dtype_for, wrap_axis
from ..refusals import Unsupported
from ..values import (
    Value,
    dtype_of,
    element_of,
    fixed,
    is_float,
    is_symbolic,
    known_sizes,
    shape_of,
)
from . import integers
from .formula import Formula

_F32 = np.dtype(np.float32)
_SHORT_SCAN = 64
Reduction = Callable[[Formula, Value, Sequence[int]], Value]


def product_along(f: Formula, x: Value, axes: Sequence[int]) -> Value:
    """The vector unit has no such reduction, so halves are multiplied until one is left."""
    values = f.values
    if not isinstance(x, SSAValue):
        product = np.prod(x, tuple(axes), x.dtype, keepdims=True)
        return known_sizes(product, element_of(x)) if is_symbolic(x) else np.asarray(product)
    for axis in axes:
        count = fixed(shape_of(x)[axis])
        rest: list[Value] = []
        if count == 0:
            x = values.broadcast(np.ones((), element_of(x).dtype), with_size(shape_of(x), axis, 1))
        while count > 1:
            rest += [values.slice(x, axis, count - 1, 1, 1)] * (count % 2)
            count //= 2
            x = f("mul", *(values.slice(x, axis, start, count, 1) for start in (0, count)))
        for part in rest:
            x = f("mul", x, part)
    return x


def _mean(f: Formula, x: Value, axes: Sequence[int]) -> Value:
    if element_of(x).is_float:
        return f.values.reduce("mean", x, axes)
    return integers.mean(f, x, axes)


def _extreme(kind: str, f: Formula, x: Value, axes: Sequence[int]) -> Value:
    """The `max` or `min` of no int64 at all is the type's own limit, which the chip cannot hold."""
    count = sizes.product(shape_of(x)[axis] for axis in axes)
    if dtype_of(x) == np.int64 and count == 0:
        limits = np.iinfo(np.int64)
        shape = [1 if axis in axes else size for axis, size in enumerate(shape_of(x))]
        return f.values.broadcast(np.array(limits.min if kind == "max" else limits.max), shape)
    if dtype_of(x) == np.int64:
        f.values.assume(1, count)
    return f.values.reduce(kind, x, axes)


def _euclidean_norm(f: Formula, x: Value, axes: Sequence[int]) -> Value:
    if not is_float(x):
        return integers.square_root(f, f.values.reduce("sum", f("mul", x, x), axes))
    wide = f.values.cast(x, _F32)
    norm = f("sqrt", f.values.reduce("sum", f("mul", wide, wide), axes))
    return f.values.cast(norm, dtype_of(x))


def _log_sum_exp(f: Formula, x: Value, axes: Sequence[int]) -> Value:
    largest = f.values.reduce("max", x, axes)
    shift = f("where", f("less", f("abs", largest), math.inf), largest, 0)
    return f("add", f("log", f.values.reduce("sum", f("exp", f("sub", x, shift)), axes)), shift)


def _plain(kind: str, f: Formula, x: Value, axes: Sequence[int]) -> Value:
    return f.values.reduce(kind, x, axes)


def _in_f32(reduction: Reduction, f: Formula, x: Value, axes: Sequence[int]) -> Value:
    """Sums of 16-bit floats would overflow."""
    return f.values.cast(reduction(f, f.values.cast(x, _F32), axes), element_of(x).dtype)


_REDUCTIONS: dict[str, Reduction] = {
    "Sum": partial(_plain, "sum"),
    "Max": partial(_extreme, "max"),
    "Min": partial(_extreme, "min"),
    "Mean": _mean,
    "Prod": product_along,
    "L1": lambda f, x, axes: _plain("sum", f, f("abs", x), axes),
    "SumSquare": lambda f, x, axes: _plain("sum", f, f("mul", x, x), axes),
    "L2": _euclidean_norm,
    "LogSum": partial(_in_f32, lambda f, x, axes: f("log", _plain("sum", f, x, axes))),
    "LogSumExp": partial(_in_f32, _log_sum_exp),
}


def _without_axes(node: Node, result: Value, axes: Sequence[int]) -> Value:
    if (keeps := node.attributes.get("keepdims", 1)) not in (0, 1):
        raise InputError(f"its keepdims is {keeps}, but must be 0 or 1")
    if keeps:
        return result
    kept = [size for axis, size in enumerate(shape_of(result)) if axis not in axes]
    return node.values.reshape(result, kept)


def _reduce(reduction: Reduction, node: Node) -> Value:
    rank = len(shape_of(node[0]))
    given = node.integers(1, "axes")
    everything = () if node.attributes.get("noop_with_empty_axes") else range(rank)
    axes = sorted({wrap_axis(axis, rank) for axis in given or everything})
    return _without_axes(node, reduction(Formula(node), node[0], axes), axes)


def _best_position(node: Node, x: Value, kind: str, axis: int, takes_last: bool) -> Value:
    f = Formula(node)
    values = node.values
    shape = shape_of(x)
    if element_of(x).is_float and not takes_last:
        scores = x if kind == "max" else f("neg", x)
    else:
        x = values.tensor(x)
        is_best = f("equal", x, values.reduce(kind, x, [axis]))
        is_best = f("max", is_best, f.negated(f("equal", x, x)))
        rank = values.cast(values.positions(shape, axis, on_chip=True), _F32) if takes_last else 1
        scores = f("where", is_best, rank, -1)
    if not isinstance(shape[axis], int):
        values.require(1, shape[axis])
        values.require(shape[axis], graph.ArgmaxOp.MAX_COUNT)
    type = TensorType.of(Element.I64, with_size(shape, axis, 1))
    return values.build.add(graph.ArgmaxOp([values.tensor(scores)], type, axis=axis))


def _arg(kind: str, node: Node) -> Value:
    axis = node.axis(0)
    takes_last = node.attributes.get("select_last_index", 0)
    return _without_axes(node, _best_position(node, node[0], kind, axis, takes_last), [axis])


def _top_k(node: Node) -> list[Value]:
    values = node.values
    axis = node.axis(-1)
    shape = shape_of(node[0])
    counts = node.sizes(1) if node.opset >= 10 else [node.attribute("k")]
    if counts is None or len(counts) != 1 or sizes.surely_at_most(counts[0], -1):
        raise InputError("its K must be one number, from 0 up")
    kind = "largest" if node.attributes.choice("largest", 1, 0) else "smallest"
    node.attributes.ignore("sorted")  # The order is free without it, so a sorted one serves.
    values.require(counts[0], shape[axis])
    x = values.tensor(node[0])
    if element_of(x).size_bytes == 1:
        x = values.build.cast(x, Element.F32)
    kept = with_size(shape, axis, counts[0])
    best = graph.TopKOp([x], TensorType.of(Element.I64, kept), kind=kind, axis=axis)
    indices = values.build.add(best)
    picked = values.build.add(
        graph.PickOp([x, indices], TensorType.of(element_of(x), kept), axis=axis)
    )
    return [values.build.cast(picked, element_of(node[0])), indices]


def _cumulative_sum(node: Node) -> Value:
    f = Formula(node)
    values = node.values
    x = node[0]
    shape = shape_of(node[0])
    axis = wrap_axis(fixed(node.known(1).item()), len(shape))
    count = shape[axis]
    is_exclusive = f.get("exclusive", 0)
    is_reversed = f.get("reverse", 0)
    if not isinstance(count, int) or count <= _SHORT_SCAN:
        square = (*shape[:axis], count, *shape[axis:])
        own, other = (values.positions(square, a, on_chip=True) for a in (axis, axis + 1))
        ordered = (own, other) if is_reversed else (other, own)
        counts = f("less" if is_exclusive else "less_equal", *ordered)
        terms = f("where", counts, values.reshape(x, with_size(square, axis, 1)), 0)
        return values.reshape(values.reduce("sum", terms, [axis + 1]), shape)

    def shifted(x: Value, by: int) -> Value:
        kept = values.slice(x, axis, by if is_reversed else 0, count - by, 1)
        zero = np.zeros((), element_of(x).dtype)
        return values.padded(kept, axis, *((0, by) if is_reversed else (by, 0)), zero)

    x = shifted(x, 1) if is_exclusive else x
    for level in range((count - 1).bit_length()):
        x = f("add", x, shifted(x, 2**level))
    return x


def _along_one_axis(work: Callable[[Node, Value, int], Value], node: Node) -> Value:
    """Before opset 13, these take all axes from `axis` on as one."""
    if node.opset >= 13:
        return work(node, node[0], node.axis(-1))
    shape = shape_of(node[0])
    axis = node.axis(1)
    rows = node.values.reshape(node[0], [*shape[:axis], sizes.product(shape[axis:])])
    return node.values.reshape(work(node, rows, axis), shape)


def _softmax(node: Node, x: Value, axis: int) -> Value:
    return node.values.composite(graph.SoftmaxOp, [x], axis=axis)


def _log_softmax(node: Node, x: Value, axis: int) -> Value:
    f = Formula(node)
    values = node.values
    wide = values.cast(x, _F32)
    shifted = f("sub", wide, values.reduce("max", wide, [axis]))
    # The largest term is 1, and would drown the small ones that its own result is made of.
    is_smaller = f("less", shifted, 0)
    rest = values.reduce("sum", f("where", is_smaller, f("exp", shifted), 0), [axis])
    ties = f("sub", values.reduce("sum", f("where", is_smaller, 0, 1), [axis]), 1)
    return values.cast(f("sub", shifted, f.log_one_plus(f("add", rest, ties))), element_of(x).dtype)


def _hardmax(node: Node, x: Value, axis: int) -> Value:
    values = node.values
    best = _best_position(node, x, "max", axis, False)
    is_best = values.apply("equal", values.positions(shape_of(x), axis, on_chip=True), best)
    return values.cast(is_best, element_of(x).dtype)


def norm(kind: type[graph.GraphOp], node: Node) -> list[Value]:
    values = node.values
    shape = shape_of(node[0])
    axis = node.axis(-1)
    node.check_stash_type()
    operands = values.align([x for x in node.inputs if x is not None])
    if axis < len(shape) - 1:
        whole = [
            values.broadcast(x, (*shape_of(x)[: axis - len(shape)], *shape[axis:]))
            for x in operands
        ]
        operands = [
            values.reshape(x, [*shape_of(x)[: axis - len(shape)], sizes.product(shape[axis:])])
            for x in whole
        ]
    epsilon = float(node.attributes.get("epsilon", 1e-5))
    result = values.composite(kind, operands, epsilon=epsilon)
    result = values.reshape(result, shape) if axis < len(shape) - 1 else result
    if kind is graph.RmsNormOp:
        return [values.cast(result, dtype_of(node[1]))]
    if node.output_count == 1:
        return [result]
    statistics = norm_statistics(Formula(node), node[0], range(axis, len(shape)), epsilon, True)
    stash = dtype_for(node.attributes.get("stash_type", onnx.TensorProto.FLOAT))
    return [result, *(values.cast(x, stash) for x in statistics)]


def norm_statistics(
    f: Formula, x: Value, axes: Sequence[int], epsilon: float, is_centred: bool
) -> list[Value]:
    """The mean, or 0 for a norm that is not centred, and the inverse of the deviation from it."""
    x = f.values.cast(x, _F32)
    mean = f.values.reduce("mean", x, axes)
    if not is_centred:
        mean = f.values.broadcast(np.zeros((), _F32), shape_of(mean))
    centred = f("sub", x, mean)
    variance = f.values.reduce("mean", f("mul", centred, centred), axes)
    return [mean, f("div", 1, f("sqrt", f("add", variance, epsilon)))]


def _for_channels(node: Node, x: Value) -> Value:
    """With `spatial` at 0, a parameter has the image's axes after its channels already."""
    missing = len(shape_of(node[0])) - 1 - len(shape_of(x))
    return node.values.reshape(x, [*shape_of(x), *[1] * missing])


def _batch_norm(node: Node) -> Value:
    f = Formula(node)
    values = node.values
    node.attributes.choice("training_mode", 0)
    if node.output_count > 1:
        raise Unsupported("its further outputs ask for training, which is not supported")
    # The momentum matters only in training, and the parameters' shapes show what `spatial` is.
    node.attributes.ignore("momentum", "spatial")
    scale, shift, mean, variance = (
        _for_channels(node, values.cast(node[index], _F32)) for index in range(1, 5)
    )
    factor = f("div", scale, f("sqrt", f("add", variance, f.get("epsilon", 1e-5))))
    result = f("add", f("mul", f("sub", values.cast(node[0], _F32), mean), factor), shift)
    return values.cast(result, element_of(node[0]).dtype)


def _group_norm(node: Node) -> Value:
    """Instance normalisation has a group for each channel."""
    f = Formula(node)
    values = node.values
    (x, scale, shift) = node.operands
    shape = shape_of(x)
    one = np.ones((), element_of(x).dtype)
    node.check_stash_type()
    groups = f.get("num_groups", shape[1])
    rows = values.reshape(x, [shape[0], groups, sizes.product(shape[1:]) // groups])
    normal = values.composite(graph.LayerNormOp, [rows, one], epsilon=f.get("epsilon", 1e-5))
    (count,) = shape_of(scale)  # Before opset 21 there is one for each group.
    normal = values.reshape(normal, [shape[0], count, sizes.product(shape[1:]) // count])
    scale, shift = (values.reshape(y, [count, 1]) for y in (scale, shift))
    return values.reshape(f("add", f("mul", normal, scale), shift), shape)


def _lp_normalization(node: Node) -> Value:
    f = Formula(node)
    power = node.attributes.get("p", 2)
    if power not in (1, 2):
        raise InputError(f"its p is {power}, but must be 1 or 2")
    norm = _REDUCTIONS[f"L{power}"](f, node[0], [node.axis(-1)])
    return f("div", node[0], f("where", f("equal", norm, 0), 1, norm))


CONVERTERS: dict[str, Converter] = {
    **{f"Reduce{name}": partial(_reduce, reduction) for name, reduction in _REDUCTIONS.items()},
    "ArgMax": partial(_arg, "max"),
    "ArgMin": partial(_arg, "min"),
    "TopK": _top_k,
    "CumSum": _cumulative_sum,
    "Softmax": partial(_along_one_axis, _softmax),
    "LogSoftmax": partial(_along_one_axis, _log_softmax),
    "Hardmax": partial(_along_one_axis, _hardmax),
    "LayerNormalization": partial(norm, graph.LayerNormOp),
    "RMSNormalization": partial(norm, graph.RmsNormOp),
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "LpNormalization": _lp_normalization,
}
