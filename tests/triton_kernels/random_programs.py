"""Random Triton kernels. The same text also runs on NumPy in float64, as their reference.

All values are small whole numbers or halves, so f32 computes them exactly in any order.
"""

import importlib.util
import random
from types import SimpleNamespace

import numpy as np

INPUT_ELEMENTS = 2**18
PROGRAMS = 3


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.rows = self.pick([16, 32, 64])
        self.columns = self.pick([16, 64, 128])
        self.has_dots = self.random.random() < 0.4
        self.names = ["a", "b"]
        self.counters = []
        self.lines = []

    def rows_index(self):
        return self.pick(
            ["r", "r", "r", "(r % m)", "tl.where(r < m, r, 0)", "tl.load(ids + r)", "(r // 4)"]
        )

    def columns_index(self):
        return self.pick(["c", "c", "c", "c", "(c % n)", "(c * 2)", "(c // 16 * 48 + c % 16)"])

    def condition(self):
        shift = self.pick(["0", "pid", *self.counters])
        return self.pick(
            ["(r < m)", "(c < n)", "(r < m) & (c < n)", f"(c + {shift} * 5 < n)", f"(r + {shift} < m)",
             "(c <= r * 2)", "(r >= 3)", f"({shift} != 1)", "(tl.load(ids + r) > 20)"]
        )  # fmt: skip

    def load(self):
        start = self.pick(["0", "pid * 40", *(f"{counter} * 64" for counter in self.counters)])
        if self.random.random() < 0.15:
            return f"tl.load(x + {start} + r + c * 70)"
        address = f"x + {start} + {self.rows_index()} * stride + {self.columns_index()}"
        if self.random.random() < 0.3:
            return f"tl.load({address})"
        return f"tl.load({address}, mask={self.condition()}, other={self.pick([0.0, 0.0, -2.0])})"

    def product(self, depth):
        left = self.load() if self.random.random() < 0.6 else self.small(depth)
        shift = self.pick(["0", *self.counters])
        mask = self.pick(["", ", mask=c < n, other=0.0", ", mask=k < n, other=0.0"])
        address = self.pick(["k * stride + c", "k + c * stride", "k * stride + c % n"])
        return f"tl.dot({left}, tl.load(x + {shift} + {address}{mask}))"

    def small(self, depth):
        return f"tl.minimum(tl.maximum({self.block(depth - 1)}, -3.0), 3.0)"

    def block(self, depth=3):
        if depth <= 0:
            return self.pick([self.load(), self.pick(self.names)])
        kind = self.pick(
            ["add", "add", "mul", "where", "compare", "reduce", "scan", "dot", "dot", "load"]
        )
        if kind == "add":
            return f"({self.block(depth - 1)} {self.pick('+-')} {self.block(depth - 1)})"
        if kind == "mul":
            factor = self.pick(
                [
                    "tl.load(x + r, mask=r < m, other=1.0)",
                    "tl.load(x + c)",
                    "(c % 3)",
                    "tl.load(x + pid)",
                ]
            )
            return f"({self.small(depth)} * {factor})"
        if kind == "where":
            other = self.pick(["-1.0", self.block(depth - 1)])
            return f"tl.where({self.condition()}, {self.block(depth - 1)}, {other})"
        if kind == "compare":
            return f"tl.where({self.block(depth - 1)} > 0, {self.block(depth - 1)}, 0.5)"
        if kind == "reduce":
            function = self.pick(["sum", "max", "min", "argmax"])
            reduced = f"tl.{function}({self.small(depth)}, {self.pick('011')}, keep_dims=True)"
            return f"({self.block(depth - 1)} - {reduced})"
        if kind == "scan" and self.random.random() < 0.2:
            return f"tl.cumsum({self.small(depth)}, {self.pick('01')})"
        if kind == "scan" and self.random.random() < 0.3:
            indices = f"(c * {self.pick([1, 3])} + r) % {self.columns}"
            return f"tl.gather({self.block(depth - 1)}, {indices}, 1)"
        return self.product(depth) if kind == "dot" and self.has_dots else self.load()

    def statements(self, indent, count):
        for _ in range(count):
            kind = self.pick(["set", "set", "sum", "for", "for", "if", "update"])
            name = self.pick(self.names)
            if kind == "for" and indent < 3:
                counter = f"i{indent}"
                self.lines.append(
                    "    " * indent
                    + f"for {counter} in range({self.pick(['2', 'pid', 'pid + 2'])}):"
                )
                self.counters.append(counter)
                self.statements(indent + 1, self.pick([1, 1, 2]))
                self.counters.pop()
            elif kind == "if" and indent < 3:
                self.lines.append(
                    "    " * indent + f"if {self.pick(['pid', *self.counters])} % 2 == 0:"
                )
                self.statements(indent + 1, 1)
            elif kind == "update" and self.random.random() < 0.4:
                self.lines.append("    " * indent + f"{name} += tl.load(z + own)")
                self.lines.append(
                    "    " * indent + f"tl.store(z + own, {self.small(2)}, mask={self.condition()})"
                )
            elif kind == "sum":
                self.lines.append(
                    "    " * indent
                    + f"{name} += {self.product(2) if self.has_dots else self.small(2)}"
                )
            else:
                self.lines.append("    " * indent + f"{name} = {self.block(self.pick([1, 2]))}")

    def text(self):
        self.statements(1, self.pick([1, 2, 3]))
        mask = self.pick(["None", "(r < m) & (c < n)", "(r < m) & (c < n)", self.condition()])
        return "\n".join(
            [
                "def kernel(x, ids, y, z, m, n, stride):",
                "    pid = tl.program_id(0)",
                f"    r = tl.arange(0, {self.rows})[:, None]",
                f"    c = tl.arange(0, {self.columns})[None, :]",
                f"    k = tl.arange(0, {self.columns})[:, None]",
                f"    own = (pid * {self.rows} + r) * {self.columns} + c",
                f"    a = tl.zeros(({self.rows}, {self.columns}), tl.float32)",
                "    b = tl.load(x + own)",
                *self.lines,
                f"    tl.store(y + own, {self.pick(['a', 'a + b', self.block(2)])}, mask={mask})",
                "",
            ]
        )


class _Pointer:
    __array_ufunc__ = None

    def __init__(self, array, offset=0):
        self.array = array
        self.offset = offset

    def __add__(self, offset):
        return _Pointer(self.array, self.offset + offset)


def _numpy_language(program):
    def load(pointer, mask=True, other=0):
        return np.where(mask, pointer.array[pointer.offset], other)

    def store(pointer, value, mask=None):
        at, value, mask = np.broadcast_arrays(pointer.offset, value, True if mask is None else mask)
        pointer.array[at[mask]] = value[mask]

    def reduction(function):
        return lambda x, axis, keep_dims: function(x, axis, keepdims=keep_dims)

    return SimpleNamespace(
        program_id=lambda axis: program,
        load=load,
        store=store,
        float32=np.float64,
        gather=np.take_along_axis,
        **{name: reduction(getattr(np, name)) for name in ("sum", "max", "min", "argmax")},
        **{
            name: getattr(np, name)
            for name in ("arange", "zeros", "where", "minimum", "maximum", "dot", "cumsum")
        },
    )


def check_random_kernel(seed, folder, simulate):
    """`simulate` turns a kernel into its launcher."""
    writer = _Writer(seed)
    text = writer.text()
    path = folder / f"kernel_{seed}.py"
    path.write_text(f"import triton\nimport triton.language as tl\n\n@triton.jit\n{text}")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    rng = np.random.default_rng(seed)
    x = rng.integers(-3, 4, INPUT_ELEMENTS).astype(np.float32)
    ids = rng.integers(0, 64, 64).astype(np.int32)
    y, z = rng.integers(-3, 4, (2, PROGRAMS * writer.rows * writer.columns)).astype(np.float32)
    scalars = int(rng.integers(2, writer.rows + 3)), int(rng.integers(2, writer.columns + 3)), 403
    expected = [x.astype(np.float64), ids, y.astype(np.float64), z.astype(np.float64)]
    for program in range(PROGRAMS):
        namespace = {"tl": _numpy_language(program)}
        # NumPy's += would change an array that another name still refers to.
        exec(text.replace("a +=", "a = a +").replace("b +=", "b = b +"), namespace)
        namespace["kernel"](*map(_Pointer, expected), *scalars)

    report = simulate(module.kernel)[(PROGRAMS,)](x, ids, y, z, *scalars)
    assert report.race_check == "clean"
    np.testing.assert_array_equal(y, expected[2], text)
    np.testing.assert_array_equal(z, expected[3], text)
