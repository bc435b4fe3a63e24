"""Seeded random graphs with awkward shapes, whose values stay well conditioned."""

import math

import numpy as np
from onnx import TensorProto
from onnx_models import make_model, node

SIZES = (1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 33, 63, 64, 65, 100, 127, 129, 255, 257, 513, 2049, 9001)
MAX_ELEMENTS = 60_000


class RandomGraph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.shapes = [], {}, {}, {}
        self.declared = {}
        shape = self.shape(self.rng.integers(1, 5))
        # One size may be symbolic. Steps that need its value then leave that axis alone.
        self.symbolic = max(shape) if self.rng.random() < 0.4 and max(shape) > 1 else None
        self.symbol_axis = shape.index(max(shape))
        self.values = [self.operand(self.with_symbol(shape), as_input=True)]
        steps = [self.unary, self.binary, self.binary, self.reduce, self.normalise, self.matmul,
                 self.matmul, self.transpose, self.reshape, self.slice, self.concat, self.gather,
                 self.choose, self.pad, self.tile, self.scan, self.image, self.image]  # fmt: skip
        for _ in range(self.rng.integers(2, 9)):
            source = self.values[-1] if self.rng.random() < 0.8 else self.pick(self.values)
            self.values.append(self.pick(steps)(source, self.shapes[source]) or source)
        last = self.emit("Identity", self.values[-1], self.shapes[self.values[-1]])
        outputs = {
            last,
            *(v for v in self.values if v not in self.inputs and self.rng.random() < 0.2),
        }
        self.model = make_model(self.nodes, self.declared, self.constants, sorted(outputs))

    def with_symbol(self, shape):
        return ["n" if self.symbolic and a == self.symbol_axis else s for a, s in enumerate(shape)]

    def concrete(self, shape):
        return [self.symbolic if size == "n" else size for size in shape]

    def fits(self, shape):
        return math.prod(self.concrete(shape)) <= MAX_ELEMENTS

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, rank):
        while math.prod(shape := [self.pick(SIZES) for _ in range(rank)]) > MAX_ELEMENTS:
            pass
        return shape

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(array)
        return name

    def operand(self, shape, scale=1.0, as_input=False):
        array = (self.rng.standard_normal(self.concrete(shape)) * scale).astype(np.float32)
        if as_input or "n" in shape or self.rng.random() < 0.5:
            name = f"x{len(self.inputs)}"
            self.inputs[name], self.declared[name] = array, (np.float32, shape)
        else:
            name = self.constant(array)
        self.shapes[name] = list(shape)
        return name

    def emit(self, op, inputs, shape, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(node(op, inputs, name, **attributes))
        self.shapes[name] = list(shape)
        return name

    def partner(self, shape):
        same = [value for value in self.values if self.shapes[value] == shape]
        if same and self.rng.random() < 0.4:
            return self.pick(same)
        kept = [size if self.rng.random() < 0.6 else 1 for size in shape]
        return self.operand(kept[self.rng.integers(len(shape)) :])

    def unary(self, x, shape):
        return self.emit(
            self.pick(("Relu", "Tanh", "Sigmoid", "Erf", "Neg", "Abs", "Gelu", "Softplus", "Elu")),
            x,
            shape,
        )

    def binary(self, x, shape):
        operands = [x, self.partner(shape)][:: self.pick((1, -1))]
        return self.emit(self.pick(("Add", "Sub", "Mul", "Max", "Min")), " ".join(operands), shape)

    def choose(self, x, shape):
        # The condition comes from exact values, so that rounding cannot flip it.
        whole = self.operand([size if self.rng.random() < 0.7 else 1 for size in shape])
        array = {**self.inputs, **self.constants}[whole]
        array[...] = np.round(array)
        sign = self.emit("Cast", whole, shape, to=TensorProto.INT32)
        condition = self.emit("Less", f"{sign} {self.constant(np.int32(0))}", shape)
        return self.emit("Where", f"{condition} {x} {self.partner(shape)}", shape)

    def reduce(self, x, shape):
        axes = sorted({int(self.rng.integers(len(shape))) for _ in range(self.pick((1, 1, 2)))})
        kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
        y = self.emit(
            self.pick(("ReduceMean", "ReduceMax", "ReduceMin")), f"{x} {self.constant(axes)}", kept
        )
        return self.emit("Sub", f"{x} {y}", shape) if self.rng.random() < 0.5 else y

    def normalise(self, x, shape):
        if self.rng.random() < 0.5:
            return self.emit(
                self.pick(("Softmax", "LogSoftmax")),
                x,
                shape,
                axis=int(self.rng.integers(len(shape))),
            )
        return self.emit(
            "LayerNormalization", f"{x} {self.operand(shape[-1:])}", shape, epsilon=0.5
        )

    def matmul(self, x, shape):
        size, left = self.pick(SIZES), self.rng.random() < 0.7
        if len(shape) < 2:
            return None
        batch = (
            [s if self.rng.random() < 0.5 else 1 for s in shape[:-2]]
            if self.rng.random() < 0.5
            else []
        )
        other = [*batch, shape[-1], size] if left else [*batch, size, shape[-2]]
        result = [*shape[:-1], size] if left else [*shape[:-2], size, shape[-1]]
        if not (self.fits(result) and self.fits(other)):
            return None
        w = self.operand(other, self.concrete(shape)[-1 if left else -2] ** -0.5)
        return self.emit("MatMul", f"{x} {w}" if left else f"{w} {x}", result)

    def transpose(self, x, shape):
        order = self.rng.permutation(len(shape)).tolist()
        return self.emit("Transpose", x, [shape[axis] for axis in order], perm=order)

    def reshape(self, x, shape):
        fixed = math.prod(size for size in shape if size != "n")
        divisor = self.pick([d for d in range(1, min(fixed, 600) + 1) if fixed % d == 0])
        new = [divisor, fixed // divisor]
        if shape.count("n") > 1:
            return None
        if "n" in shape:
            new.insert(self.rng.integers(3), "n")
        return self.emit(
            "Reshape", f"{x} {self.constant([-1 if s == 'n' else s for s in new])}", new
        )

    def fixed_axis(self, shape):
        axes = [axis for axis, size in enumerate(shape) if size != "n"]
        return self.pick(axes) if axes else None

    def slice(self, x, shape):
        if (axis := self.fixed_axis(shape)) is None:
            return None
        start, step = int(self.rng.integers(shape[axis])), self.pick((1, 1, 2, 3, -1))
        end = int(self.rng.integers(start + 1, shape[axis] + 1)) if step > 0 else -(2**62)
        count = len(range(start, max(end, -1), step))
        bounds = " ".join(self.constant([value]) for value in (start, end, axis, step))
        return self.emit("Slice", f"{x} {bounds}", [*shape[:axis], count, *shape[axis + 1 :]])

    def concat(self, x, shape):
        if (axis := self.fixed_axis(shape)) is None:
            return None
        size = self.pick(SIZES[:12])
        result = [*shape[:axis], shape[axis] + size, *shape[axis + 1 :]]
        if not self.fits(result):
            return None
        other = self.operand([*shape[:axis], size, *shape[axis + 1 :]])
        return self.emit("Concat", " ".join([x, other][:: self.pick((1, -1))]), result, axis=axis)

    def gather(self, x, shape):
        axis, count = int(self.rng.integers(len(shape))), self.pick(SIZES[:15])
        result, limit = [*shape[:axis], count, *shape[axis + 1 :]], self.concrete(shape)[axis]
        if not self.fits(result):
            return None
        name = f"x{len(self.inputs)}"
        indices = self.rng.integers(-limit, limit, count).astype(self.pick((np.int32, np.int64)))
        self.inputs[name] = self.declared[name] = indices
        return self.emit("Gather", f"{x} {name}", result, axis=axis)

    def pad(self, x, shape):
        if (axis := self.fixed_axis(shape)) is None:
            return None
        mode = self.pick(("constant", "edge", "reflect"))
        pads = self.rng.integers(0, min(shape[axis], 9) if mode == "reflect" else 9, 2)
        result = [*shape[:axis], shape[axis] + int(pads.sum()), *shape[axis + 1 :]]
        operands = " ".join(map(self.constant, (pads, np.float32(0.5), [axis])))
        return self.emit("Pad", f"{x} {operands}", result, mode=mode) if self.fits(result) else None

    def tile(self, x, shape):
        repeats = [1 if size == "n" else self.pick((1, 1, 2, 3)) for size in shape]
        result = [size * times for size, times in zip(shape, repeats, strict=True)]
        return (
            self.emit("Tile", f"{x} {self.constant(repeats)}", result)
            if self.fits(result)
            else None
        )

    def scan(self, x, shape):
        axis, flags = int(self.rng.integers(len(shape))), self.rng.integers(2, size=2).tolist()
        if (length := self.concrete(shape)[axis]) > 513:
            return None
        x = self.emit("Mul", f"{x} {self.constant(np.float32(1 / length))}", shape)
        operands = f"{x} {self.constant(np.int64(axis))}"
        return self.emit("CumSum", operands, shape, exclusive=flags[0], reverse=flags[1])

    def image(self, x, shape):
        if len(shape) < 3 or "n" in shape[1:] or shape[1] > 129:
            return None
        window = [min(self.pick((1, 2, 3, 3, 5)), size) for size in shape[2:]]
        pads = [int(self.rng.integers(size)) for size in 2 * window]
        strides = [self.pick((1, 1, 2, 3)) for _ in window]
        axes = zip(shape[2:], window, strides, pads, pads[len(window) :], strict=False)
        plane = [(size + a + b - k) // step + 1 for size, k, step, a, b in axes]
        settings = {"kernel_shape": window, "pads": pads, "strides": strides}
        if (kind := self.pick(("Conv", "Conv", "MaxPool", "AveragePool"))) != "Conv":
            return self.emit(kind, x, [*shape[:2], *plane], **settings)
        groups = self.pick([n for n in (1, 1, 3, shape[1]) if shape[1] % n == 0])
        weight = [groups * self.pick(SIZES[:9]), shape[1] // groups, *window]
        if not self.fits(result := [shape[0], weight[0], *plane]):
            return None
        w = self.operand(weight, math.prod(weight[1:]) ** -0.5)
        return self.emit("Conv", f"{x} {w}", result, group=groups, **settings)
