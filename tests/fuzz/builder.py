"""A graph under construction, which is evaluated as it grows.

A graph with named sizes is evaluated for several runs at once. A size is then an int if it is the
same in all of them, and otherwise a tuple with its value in each run.
"""

import math
from contextlib import contextmanager
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper
from onnx_models import make_model, node

from sfumato.tests.fuzz.ranges import Range, Rejected, require
from sfumato.tests.fuzz.rules import KEEPS_SIGN_OF_ZERO, RULES, Call
from sfumato.tests.fuzz.single_node import node_function

MAX_ELEMENTS = 40_000
_MAX_RANK = 6
_SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 12, 16)
_LARGE_SIZES = (15, 17, 31, 32, 33, 63, 64, 65, 100, 127, 129, 255, 257, 513, 2049, 9001)
_STORAGE = {None: np.float32, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def size_in(run, size):
    return size if isinstance(size, int) else size[run]


def smallest(size):
    return size if isinstance(size, int) else min(size)


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dtype: np.dtype
    runs: list[Range]
    has_signed_zeros: bool = True
    """Whether the sign of each zero is certain."""
    summed_terms: int = 0
    """For a sum of products, how many it has at most."""

    @property
    def shape(self):
        axes = zip(*(run.value.shape for run in self.runs), strict=True)
        return [sizes[0] if len(set(sizes)) == 1 else sizes for sizes in axes]

    @property
    def rank(self):
        return self.runs[0].value.ndim

    @property
    def has_zero(self):
        return any((run.value == 0).any() for run in self.runs)

    @property
    def is_ever_empty(self):
        return any(run.value.size == 0 for run in self.runs)


def _held(array):
    """The array as it is evaluated. In 64 bits, an overflow of int32 shows."""
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    return array.astype(np.int64) if array.dtype == np.int32 else array


class Builder:
    def __init__(self, rng, run_count, dtype, special_values):
        """`dtype` is the compiler's option. `special_values` are strewn over float operands."""
        self.rng = rng
        self.run_count = run_count
        self.dtype = dtype
        self.special_values = special_values
        self.storage = _STORAGE[dtype]
        self.nodes = []
        self.inputs = []
        self.constants = []
        self.results = []
        """What each step gave."""
        self.may_overflow = False
        """Whether an integer of the model leaves the range of i32."""
        self._allows_overflow = False
        self._names_of_sizes = {}

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, choices):
        require(len(choices) > 0)
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        """Both ends are included."""
        require(low <= high)
        return int(self.rng.integers(low, high + 1))

    def axis_of(self, x):
        return self.between(0, x.rank - 1)

    def fixed_size(self):
        return self.pick(_SMALL_SIZES if self.chance(0.65) else _LARGE_SIZES)

    def size(self):
        """It may be named, if there are several runs. In the second, it is then mostly 1."""
        if self.run_count == 1 or self.chance(0.6):
            return self.fixed_size()
        if self._names_of_sizes and self.chance(0.4):
            return self.pick(list(self._names_of_sizes))
        sizes = [self.fixed_size() for _ in range(self.run_count)]
        if self.chance(0.7):
            sizes[1] = 1
        return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)

    def attempt(self, step, *operands):
        """Add a step, or leave the graph as it was if the step is rejected."""
        lists = (self.nodes, self.inputs, self.constants)
        lengths = [len(items) for items in lists]
        try:
            with np.errstate(all="ignore"):
                self.results.append(step(self, *operands))
        except Rejected:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]

    @contextmanager
    def kept_in_f32(self):
        """For what `dtype` must not round: positions, angles, counts and huge masks."""
        storage = self.storage
        self.storage = np.float32
        try:
            yield
        finally:
            self.storage = storage

    @contextmanager
    def allowing_overflow(self):
        """Elsewhere, a step whose integers leave the range of i32 is rejected."""
        self._allows_overflow = True
        try:
            yield
        finally:
            self._allows_overflow = False

    def constant(self, values, dtype=np.int64):
        array = np.asarray(values, dtype)
        tensor = self._given(f"c{len(self.constants)}", [array] * self.run_count)
        self.constants.append(tensor)
        return tensor

    def input(self, arrays):
        """It has an array for each run."""
        tensor = self._given(f"x{len(self.inputs)}", arrays)
        self.inputs.append(tensor)
        for size in tensor.shape:
            if not isinstance(size, int):
                self._names_of_sizes.setdefault(size, f"n{len(self._names_of_sizes)}")
        return tensor

    def drawn(self, shape, draw, as_input=False):
        """An input or a constant. `draw` takes a run's number and shape, and gives its array."""
        shapes = [[size_in(run, size) for size in shape] for run in range(self.run_count)]
        require(max(map(math.prod, shapes)) <= MAX_ELEMENTS)
        arrays = [np.asarray(draw(run, shape)) for run, shape in enumerate(shapes)]
        is_named = not all(isinstance(size, int) for size in shape)
        if as_input or is_named or self.chance(0.5):
            return self.input(arrays)
        return self.constant(arrays[0], arrays[0].dtype)

    def operand(self, shape, dtype, scale=1.0, as_input=False):
        dtype = np.dtype(dtype)
        # Numbers of few bits are exact in every storage type, which keeps the ranges narrow.
        has_few_bits = self.chance(0.6)
        has_special_values = self.chance(0.5)
        largest_integer = self.pick((3, 3, 20, 1000, 70_000, 20_000_000))

        def draw(run, shape):
            if dtype.kind == "b":
                return self.rng.random(shape) < 0.6
            if dtype.kind == "i":
                return self.rng.integers(-largest_integer, largest_integer + 1, shape, dtype)
            array = np.array(self.rng.standard_normal(shape))
            if has_few_bits:
                array = np.array(np.round(array * 32) / 32)
            array *= 2.0 ** round(math.log2(scale))
            if has_special_values and self.special_values and array.size:
                places = self.rng.integers(array.size, size=1 + min(array.size // 16, 4))
                array.flat[places] = self.rng.choice(self.special_values, len(places))
            return array.astype(dtype)

        return self.drawn(shape, draw, as_input)

    def partner(self, x, dtype=None):
        """A tensor that broadcasts with `x`: an earlier result, or a new operand."""
        dtype = dtype or x.dtype
        alike = [y for y in self.results if y.shape == x.shape and y.dtype == dtype]
        if alike and self.chance(0.4):
            return self.pick(alike)
        shape = []
        for size in x.shape:
            if size == 1 and self.chance(0.15):
                shape.append(self.size())
            else:
                shape.append(size if self.chance(0.6) else 1)
        first_axis = self.between(0, x.rank) if self.chance(0.5) else 0
        return self.operand(shape[first_axis:], dtype)

    def cast(self, x, dtype):
        return self.emit("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def emit(self, op, *operands, **attributes):
        if op in ("Div", "Mod", "Pow", "Reciprocal"):
            divisor = operands[0 if op == "Pow" else -1]
            is_defined_at_zero = divisor.dtype.kind == "f" and divisor.has_signed_zeros
            require(is_defined_at_zero or not divisor.has_zero)
        dtype = self._result_dtype(op, operands, attributes)
        evaluated = dict(attributes)
        if op == "Cast" and dtype.kind == "f":
            evaluated["to"] = TensorProto.FLOAT
        compute = node_function(op, [x.runs[0].value.dtype for x in operands], evaluated)
        terms = [x.summed_terms for x in operands]
        runs = [
            self._evaluate(op, compute, [x.runs[run] for x in operands], attributes, dtype, terms)
            for run in range(self.run_count)
        ]
        require(len({run.value.ndim for run in runs}) == 1)
        has_signed_zeros = op in KEEPS_SIGN_OF_ZERO and all(x.has_signed_zeros for x in operands)
        result = Tensor(
            f"v{len(self.nodes)}", dtype, runs, has_signed_zeros, _terms_of(op, operands)
        )
        names = " ".join(x.name for x in operands)
        self.nodes.append(node(op, names, result.name, name=f"{op}_{result.name}", **attributes))
        return result

    def model(self, outputs):
        def declared(x):
            return x.dtype, [self._names_of_sizes.get(size, size) for size in x.shape]

        inputs = {x.name: declared(x) for x in self.inputs}
        constants = {x.name: x.runs[0].value.astype(x.dtype) for x in self.constants}
        return make_model(self.nodes, inputs, constants, [x.name for x in outputs])

    def feeds(self, run):
        return {x.name: x.runs[run].value.astype(x.dtype) for x in self.inputs}

    def dims(self, run):
        used = {size for x in self.inputs for size in x.shape}
        return {name: size[run] for size, name in self._names_of_sizes.items() if size in used}

    def _given(self, name, arrays):
        runs = [Range.exactly(_held(array)) for array in arrays]
        if arrays[0].dtype.kind == "f":
            runs = [run.perhaps_rounded(self.storage) for run in runs]
        return Tensor(name, arrays[0].dtype, runs)

    def _result_dtype(self, op, operands, attributes):
        if op == "Cast":
            return helper.tensor_dtype_to_np_dtype(attributes["to"])
        if op in ("ArgMax", "ArgMin", "Shape"):
            return np.dtype(np.int64)
        if op.startswith(("Equal", "Greater", "Is", "Less")):
            return np.dtype(bool)
        return operands[1 if op == "Where" else 0].dtype

    def _evaluate(self, op, compute, operands, attributes, dtype, terms):
        value = _held(compute(*(x.value for x in operands)))
        require(value.size <= MAX_ELEMENTS and value.ndim <= _MAX_RANK)
        result = Range.exactly(value)
        if any(x.is_float for x in operands):
            types = (self.storage, dtype if dtype.kind == "f" else np.float32)
            rounding = max(float(ml_dtypes.finfo(type).eps) for type in types) / 2
            result = RULES[op](Call(compute, operands, attributes, result, rounding, terms))
        if dtype.kind == "i" and not self._allows_overflow:
            require(np.abs(value) < 2**31)
        if dtype.kind != "f":
            return result
        if op == "Cast" and self.dtype is None:
            result = result.rounded(dtype)
        result = result.perhaps_rounded(dtype).perhaps_rounded(self.storage)
        require(result.is_narrow())
        return result


def _terms_of(op, operands):
    if op == "MatMul":
        return max(run.value.shape[-1] for run in operands[0].runs)
    if op == "Conv":
        return max(math.prod(run.value.shape[1:]) for run in operands[1].runs)
    return 0
