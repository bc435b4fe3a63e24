"""Flash attention for training and inference, and its gradient.

A profile has a mask's shape but not its values, so a mask counts as causal.
"""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.graph.attention import key_distances
from ....dialects.model import TensorType
from ..task import Shape, Task, Unsupported
from .builder import Recipe, TaskBuilder, element_of, shape_of

_STATISTICS_COPIES = 8
"""The vendor's kernel stores each row's maximum and sum this many times."""
_CAUSAL_BANDS = 4
_MIN_BAND_ROWS = 256


@dataclass(frozen=True)
class _Sizes:
    layout: str
    """The stored order of batch, heads (n), tokens (s) and a head's size."""
    batch: int
    heads: int
    queries: int
    key_heads: int
    keys: int

    @property
    def scores(self) -> int:
        return self.batch * self.heads * self.queries * self.keys


def _unknown_lengths(task: Task) -> Unsupported:
    return Unsupported(f"the work of {task.kind} depends on lengths that are not recorded")


def _training_sizes(task: Task, statistics: Shape) -> _Sizes:
    """The statistics are `[batch, heads, queries, 8]`, which shows the layout of the rest."""
    if len(statistics) == 3:
        raise _unknown_lengths(task)
    task.expect(len(statistics) == 4)
    batch, heads, queries, _ = statistics
    query = task.input(0, rank=3)
    key = task.input(1, rank=len(query.shape))
    size = query.count // (batch * heads * queries)
    task.expect(size > 0)
    forms: dict[Shape, str] = {
        (batch, heads, queries, size): "bnsd",
        (batch, queries, heads, size): "bsnd",
        (queries, batch, heads * size): "sbnd",
        (batch, queries, heads * size): "bsnd",
    }
    task.expect(query.shape in forms)
    layout = forms[query.shape]
    keys = key.shape[layout.index("s")]
    return _Sizes(layout, batch, heads, queries, key.count // (batch * keys * size), keys)


def _forward_sizes(task: Task) -> _Sizes:
    return _training_sizes(task, task.output(0).shape)


def _gradient_sizes(task: Task) -> _Sizes:
    return _training_sizes(task, task.input(_statistics_place(task)).shape)


def _statistics_place(task: Task) -> int:
    """Versions differ in whether they list the absent inputs before the two statistics."""
    for place, (first, second) in enumerate(pairwise(task.inputs[4:]), 4):
        if first == second and first.dtype == "fp32" and first.shape[-1:] == (_STATISTICS_COPIES,):
            return place
    raise task.misfit()


def _inference_sizes(task: Task) -> _Sizes:
    """Of the two middle axes, that of the heads is the one on which the keys are shorter."""
    query = task.input(0, rank=3).shape
    key = task.input(1, rank=3).shape
    has_lengths = any("int" in x.dtype and x.dtype != "int8" and x.stored for x in task.inputs[5:])
    if has_lengths:
        raise _unknown_lengths(task)
    if len(query) != 4 or len(key) != 4:
        raise Unsupported(f"the shapes of {task.kind} do not show its heads")
    if key[1] <= key[2]:
        return _Sizes("bnsd", query[0], query[1], query[2], key[1], key[2])
    return _Sizes("bsnd", query[0], query[2], query[1], key[2], key[1])


def _heads(b: TaskBuilder, index: int, sizes: _Sizes, of_keys: bool = False) -> SSAValue:
    """An input as `[batch, heads, tokens, size]`."""
    heads, tokens = (sizes.key_heads, sizes.keys) if of_keys else (sizes.heads, sizes.queries)
    b.task.expect(heads > 0 and sizes.heads % heads == 0)
    size = b.task.input(index).count // (sizes.batch * heads * tokens)
    extents = {"b": sizes.batch, "n": heads, "s": tokens, "d": size}
    x = b.input(index, [extents[axis] for axis in sizes.layout])
    return b.transpose(x, [sizes.layout.index(axis) for axis in "bnsd"])


def _in_layout(b: TaskBuilder, x: SSAValue, sizes: _Sizes) -> SSAValue:
    return b.transpose(x, ["bnsd".index(axis) for axis in sizes.layout])


def _attend(b: TaskBuilder, sizes: _Sizes, is_causal: bool) -> SSAValue:
    query = _heads(b, 0, sizes)
    key, value = (_heads(b, index, sizes, of_keys=True) for index in (1, 2))
    type = TensorType.of(element_of(query), (*shape_of(query)[:3], shape_of(value)[3]))
    keys = "causal" if is_causal else "all"
    y = b.add(graph.AttentionOp([query, key, value], type, scale=0.125, keys=keys))
    return _in_layout(b, y, sizes)


def _refuse_bias(task: Task, *places: int) -> None:
    if any(map(task.has, places)):
        raise Unsupported(f"no graph for {task.kind} with dropout or a position bias")


def _forward(b: TaskBuilder) -> list[SSAValue]:
    _refuse_bias(b.task, 3, 4)
    return [b.output(3, _attend(b, _forward_sizes(b.task), b.task.has(6)))]


def _inference(b: TaskBuilder) -> list[SSAValue]:
    sizes = _inference_sizes(b.task)
    _refuse_bias(b.task, 3)
    return [b.output(0, _attend(b, sizes, b.task.has(4)))]


def _gradient(b: TaskBuilder) -> list[SSAValue]:
    """Recomputes the probabilities from the statistics, and makes five products in all.

    Under a causal mask it takes the queries in bands, each with only the keys that it can see.
    """
    task = b.task
    sizes = _gradient_sizes(task)
    place = _statistics_place(task)
    is_mask = [len(x.shape) > 1 and x.dtype in ("bool", "uint8") for x in task.inputs]
    _refuse_bias(task, *(index for index in range(4, place) if not is_mask[index]))
    is_causal = any(is_mask[4:place]) and sizes.queries == sizes.keys
    sharing = sizes.heads // max(sizes.key_heads, 1)

    def by_key_head(x: SSAValue) -> SSAValue:
        batch, heads, tokens, size = shape_of(x)
        return b.reshape(x, (batch, sizes.key_heads, heads // sizes.key_heads, tokens, size))

    query, dy, y = (_heads(b, index, sizes) for index in (0, 3, _saved_output(task, place)))
    key, value = (by_key_head(_heads(b, index, sizes, of_keys=True)) for index in (1, 2))
    largest, total = (b.slice(b.floats(index), 3, 0, 1) for index in (place, place + 1))
    drift = b.reduce("sum", b.product(dy, y), 3)
    of_queries = [by_key_head(x) for x in (query, dy, largest, total, drift)]

    can_split = is_causal and sizes.queries >= _CAUSAL_BANDS * _MIN_BAND_ROWS
    bands = _CAUSAL_BANDS if can_split else 1
    parts: list[tuple[SSAValue, SSAValue, SSAValue]] = []
    for start, stop in pairwise(sizes.queries * band // bands for band in range(bands + 1)):
        seen = stop if is_causal else sizes.keys
        operands = [b.slice(x, 3, start, stop - start) for x in of_queries]
        operands += [b.slice(x, 3, 0, seen) for x in (key, value)]
        parts.append(_band_gradient(b, is_causal, *operands))

    def summed(terms: tuple[SSAValue, ...]) -> SSAValue:
        x = reduce(partial(b.apply, "add"), (b.resized(x, shape_of(terms[-1])) for x in terms))
        x = b.reduce("sum", x, 2) if sharing > 1 else x
        return b.reshape(x, (sizes.batch, sizes.key_heads, *shape_of(x)[3:]))

    d_queries, d_keys, d_values = zip(*parts, strict=True)
    d_query = b.reshape(b.concat(d_queries, 3), shape_of(query))
    gradients = (d_query, summed(d_keys), summed(d_values))
    return b.outputs(*(_in_layout(b, x, sizes) for x in gradients))


def _saved_output(task: Task, statistics_place: int) -> int:
    for place in range(statistics_place + 2, len(task.inputs)):
        if task.inputs[place].shape == task.inputs[3].shape:
            return place
    raise task.misfit()


def _band_gradient(
    b: TaskBuilder,
    is_causal: bool,
    query: SSAValue,
    dy: SSAValue,
    largest: SSAValue,
    total: SSAValue,
    drift: SSAValue,
    key: SSAValue,
    value: SSAValue,
) -> tuple[SSAValue, SSAValue, SSAValue]:
    """What some queries add to the gradients of the queries, keys and values."""
    element = element_of(query)
    scores = b.product(b.matmul(query, b.flipped(key)), 0.125)
    probabilities = b.apply("div", b.apply("exp", b.apply("sub", scores, largest)), total)
    if is_causal:
        queries, keys = shape_of(scores)[-2:]
        is_seen = b.apply("less_equal", key_distances(b, queries, keys), keys - queries)
        probabilities = b.apply("where", is_seen, probabilities, 0)
    probabilities = b.cast(probabilities, element)
    d_probabilities = b.apply("sub", b.matmul(dy, b.flipped(value)), drift)
    d_scores = b.cast(b.product(d_probabilities, probabilities, 0.125), element)
    return (
        b.cast(b.matmul(d_scores, key), element),
        b.matmul(b.flipped(d_scores), query),
        b.matmul(b.flipped(probabilities), dy),
    )


def count_scores(op: str, task: Task) -> int:
    """How many scores a task computes before masking. It is 0 if its shapes do not tell."""
    try:
        return _SIZES[op](task).scores if op in _SIZES else 0
    except Unsupported:
        return 0


_SIZES = {
    "flash_attention": _forward_sizes,
    "flash_attention_grad": _gradient_sizes,
    "inference_attention": _inference_sizes,
}
RECIPES: dict[str, Recipe] = {
    "flash_attention": _forward,
    "flash_attention_grad": _gradient,
    "inference_attention": _inference,
}
