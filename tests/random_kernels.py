"""Seeded random tile kernels, checked against the tile evaluator.

    python tests/random_kernels.py 0 500        # check the seeds from 0 to 499
    python tests/random_kernels.py 7 8 --show   # print one kernel as well

All values are small whole numbers, so every type is exact and no tolerance hides an error.
Every output starts as a marker, which makes the valid part of each result visible too.
"""

import argparse
import random
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import sfumato
from sfumato.dialects import tile
from sfumato.dialects.tile.evaluator import run_launch
from sfumato.targets import BUILT_IN, load_target

SIDE = 160
"""Every input is a square of this size, of which the views show parts."""
ITEMS = 3
OUTPUTS = 4
MARKER = -777.0
INPUTS = {"x": "f32", "h": "f16", "w": "i32", "q": "i8", "ids": "i32"}
INDICES = ("n0", "n1", "n2", "n3")
EXACT_BITS = {"f32": 24, "i32": 24, "f16": 11, "bf16": 8}
MAX_TRIPS = 4
MAX_COMPILE_SECONDS = 30


@dataclass(frozen=True)
class Tile:
    name: str
    element: str
    shape: tuple[int, int]
    bound: int
    """No finite value is larger in magnitude."""

    @property
    def type(self):
        return f"{self.element}{list(self.shape)}"


class RandomKernel:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.target = BUILT_IN[seed % len(BUILT_IN)]
        self.has_matmuls = self.rng.random() < 0.45
        self.matmuls_left = 2 if self.has_matmuls else 0
        self.computed_operands_left = 2
        self.sides = [1, self.pick([3, 8, 16, 20]), self.pick([5, 16, 32, 40, 70])]
        self.blocks = self.pick([1, 2, 3])
        self.lines = []
        self.count = 0
        self.tiles = []
        self.indices = ["%item", *(f"%{name}" for name in INDICES)]
        self.counters = []
        self.budget = 0
        for output in range(OUTPUTS):
            self.budget = self.pick([2, 4, 7])
            self.write_output(output)

    def pick(self, choices):
        return self.rng.choice(list(choices))

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def value(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def tile(self, text, element, shape, bound):
        result = Tile(self.value(f"{text} : {element}{list(shape)}"), element, shape, bound)
        self.tiles.append(result)
        return result

    @contextmanager
    def scope(self):
        saved = list(self.tiles), list(self.indices), list(self.counters)
        yield
        self.tiles, self.indices, self.counters = saved

    def constant(self, number):
        return self.value(f"arith.constant {number} : index")

    def index(self, literals):
        if self.counters and self.chance(0.4):
            return self.pick(self.counters)
        return self.pick(self.indices) if self.chance(0.5) else self.pick(literals)

    def size(self, shape):
        if self.chance(0.7):
            return ""
        rows, columns = (self.index([side, side, side // 2 + 1]) for side in shape)
        return f" size [{rows}, {columns}]"

    def view(self, pointer, for_cube):
        """Positions stay below SIDE - 70, so that no access leaves the tensor."""
        shape = [self.pick([SIDE, SIDE, 70, 37, *(f"%{n}" for n in INDICES[:2])]) for _ in range(2)]
        strides = self.pick([[SIDE, 1]] * 4 + [[1, SIDE]] + [[SIDE // 2, 2]] * (not for_cube))
        view = self.value(
            f"tile.view %{pointer}[0] shape [{shape[0]}, {shape[1]}] strides {strides}"
        )
        return f"{view}[{self.position()}, {self.position()}]"

    def position(self):
        return self.index([0, 0, 0, 3, 30]) if self.counters or self.chance(0.3) else 0

    def load(self, element, shape, for_cube=False):
        pointer = {"f32": "x", "f16": "h", "i32": "w", "i8": "q"}[element]
        padding = f" else {self.pick([0, 1, -2])}" if self.chance(0.2) and not for_cube else ""
        text = f"tile.load {self.view(pointer, for_cube)}{self.size(shape)}{padding}"
        return self.tile(text, element, shape, 3)

    def make(self, element, shape, limit=2000):
        """A tile of this type, old or new, with no value beyond `limit`."""
        known = [t for t in self.tiles if (t.element, t.shape) == (element, shape)]
        known = [t for t in known if t.bound <= limit]
        if known and self.chance(0.35):
            return self.pick(known[-3:])
        if self.budget <= 0:
            return self.leaf(element, shape)
        self.budget -= 1
        ways = [self.cast, self.transpose, self.broadcast, self.branch, self.loop, self.loop]
        if element != "i8":
            ways += [self.elementwise] * 3
        if element in ("f32", "i32"):
            ways += [self.reduce] * 3 * (1 in shape) + [self.matmul] * 6 * bool(self.matmuls_left)
        if element == "f32":
            ways += [self.local] + [self.mask] * (shape[1] > 1)
        return self.at_most(self.pick(ways)(element, shape), limit)

    def at_most(self, value, limit):
        limit = min(limit, 2 ** EXACT_BITS.get(value.element, 6))
        if value.bound <= limit:
            return value
        if value.element == "i8":
            wide = self.tile(f"tile.cast {value.name}", "i32", value.shape, value.bound)
            return self.tile(
                f"tile.cast {self.at_most(wide, limit).name}", "i8", value.shape, limit
            )
        for function, number in (("min", limit), ("max", -limit)):
            edge = self.splat(value.element, (1, 1), number)
            text = f"tile.{function} {value.name}, {edge.name}"
            value = self.tile(text, value.element, value.shape, value.bound)
        self.tiles[-1] = replace(value, bound=limit)
        return self.tiles[-1]

    def splat(self, element, shape, number):
        return self.tile(f"tile.splat {number}", element, shape, abs(number))

    def leaf(self, element, shape):
        choice = self.rng.random()
        if choice < 0.15:
            return self.splat(element, shape, self.pick([0, 1, -3]))
        if choice < 0.27:
            return self.gather(element, shape)
        if choice < 0.4 and element == "i32" and 1 in shape:
            if shape == (1, 1):
                counted = self.tile(
                    f"tile.from_index {self.pick(self.indices)}", "i32", shape, SIDE
                )
            else:
                counted = self.tile("tile.iota", "i32", shape, SIDE)
            return self.at_most(counted, 3)
        return self.load(element, shape)

    def gather(self, element, shape):
        pointer = {"f32": "x", "f16": "h", "i32": "w", "i8": "q"}[element]
        rows = self.index([SIDE, 9])
        table = self.value(
            f"tile.view %{pointer}[0] shape [{SIDE}, {self.index([SIDE])}] strides [0, 1]"
        )
        ids = self.value(f"tile.view %ids[0] shape [{rows}, 1] strides [{self.pick([1, 2])}, 1]")
        text = f"tile.gather {table}[0, {self.position()}] by {ids}[{self.position()}, 0]"
        return self.tile(f"{text} stride {SIDE} limit 4{self.size(shape)}", element, shape, 3)

    def narrower(self, shape):
        return tuple(1 if self.chance(0.3) else side for side in shape)

    def elementwise(self, element, shape):
        arities = {"neg": 1, "abs": 1, "relu": 1, "where": 3}
        binary = ["add", "add", "sub", "mul", "max", "min", "less", "equal", "less_equal"]
        function = self.pick([*arities, *binary])
        shapes = [shape] + [self.narrower(shape) for _ in range(arities.get(function, 2) - 1)]
        self.rng.shuffle(shapes)
        # A reduction of nothing is infinite, and the limit turns that into a number.
        operands = [self.make(element, own, 40) for own in shapes]
        bounds = [operand.bound for operand in operands]
        bound = bounds[0] * bounds[1] if function == "mul" else sum(bounds) + 1
        names = ", ".join(operand.name for operand in operands)
        return self.tile(f"tile.{function} {names}", element, shape, bound)

    def cast(self, element, shape):
        source = self.make(self.pick(["f32", "f16", "i32", "i8"]), shape, 60)
        if self.chance(0.3):
            between = ["i64", "i32"] + ["bf16"] * (self.target != "310p")
            source = self.tile(f"tile.cast {source.name}", self.pick(between), shape, source.bound)
        return self.tile(f"tile.cast {source.name}", element, shape, source.bound)

    def transpose(self, element, shape):
        source = self.make(element, shape[::-1])
        return self.tile(f"tile.transpose {source.name}", element, shape, source.bound)

    def broadcast(self, element, shape):
        source = self.make(element, self.narrower(shape))
        text = f"tile.broadcast {source.name}{self.size(shape)}"
        return self.tile(text, element, shape, source.bound)

    def mask(self, element, shape):
        source = self.make(element, shape)
        steps = f"rows {self.pick([-2, -1, 0, 1, 3])} columns {self.pick([1, -1])}"
        text = f"tile.mask {source.name} {steps} up_to {self.index([-9, 0, 4, 66])} else 2.0"
        return self.tile(text, element, shape, max(source.bound, 2))

    def reduce(self, element, shape):
        wide = tuple(self.pick(self.sides) if side == 1 else side for side in shape)
        source = self.make(element, wide)
        kind = self.pick(["sum", "sum", "max", "min"])
        bound = source.bound * wide[0] * wide[1] if kind == "sum" else 2**31
        return self.tile(f"tile.reduce {kind} {source.name}", element, shape, bound)

    def matmul(self, element, shape, start=None):
        self.matmuls_left -= 1
        floats = ["f16"] if self.target == "310p" else ["f16", "f32"]
        inputs = "i8" if element == "i32" else self.pick(floats)
        depth = self.pick(self.sides)
        left = self.matmul_operand(inputs, (shape[0], depth))
        right = self.matmul_operand(inputs, (depth, shape[1]))
        start = start or self.start_of_sums(element, shape)
        bound = start.bound + left.bound * right.bound * depth
        text = f"tile.matmul {left.name}, {right.name}, {start.name}"
        return self.tile(text, element, shape, bound)

    def matmul_operand(self, element, shape):
        """A computed operand takes two of the few flags that a block's cores have."""
        if self.computed_operands_left and self.chance(0.6):
            self.computed_operands_left -= 1
            return self.make(element, shape, 8)
        is_transposed = self.chance(0.3)
        loaded = self.load(element, shape[::-1] if is_transposed else shape, for_cube=True)
        if is_transposed:
            return self.tile(f"tile.transpose {loaded.name}", element, shape, loaded.bound)
        return loaded

    def start_of_sums(self, element, shape):
        choice = self.rng.random()
        if choice < 0.4:
            return self.splat(element, shape, 0)
        if choice < 0.6:
            row = self.load(element, (1, shape[1]))
            return self.tile(f"tile.broadcast {row.name}{self.size(shape)}", element, shape, 3)
        if choice < 0.8 and self.matmuls_left:
            return self.matmul(element, shape)
        return self.make(element, shape)

    def local(self, element, shape):
        rows = shape[0] + self.pick([0, 2])
        first = self.splat(element, (rows, shape[1]), 1)
        view = self.value(f"tile.local : f32[{rows}, {shape[1]}]")
        self.lines.append(f"tile.store {first.name}, {view}[0, 0]")
        early = self.tile(f"tile.load {view}[0, 0]", element, shape, 1)
        value = self.make(element, shape)
        self.lines.append(f"tile.store {value.name}, {view}[{self.index([0, 0, 1])}, 0]")
        text = f"tile.load {view}[{self.index([0, 0, 1])}, 0]{self.size(shape)}"
        late = self.tile(text, element, shape, value.bound + 1)
        if self.chance(0.7):
            return late
        return self.tile(f"tile.add {early.name}, {late.name}", element, shape, late.bound + 1)

    def branch(self, element, shape):
        left = self.pick(self.counters or self.indices)
        right = self.constant(self.pick([1, 10, 30]))
        condition = self.value(f"arith.cmpi slt, {left}, {right} : index")
        type = f"!tile.tile<{element}{list(shape)}>"
        name = self.value(f"scf.if {condition} -> ({type}) {{")
        bound = 0
        for end in ("} else {", "}"):
            with self.scope():
                value = self.make(element, shape)
            bound = max(bound, value.bound)
            self.lines += [f"scf.yield {value.name} : {type}", end]
        self.tiles.append(Tile(name, element, shape, bound))
        return self.tiles[-1]

    def loop(self, element, shape):
        if len(self.counters) >= 2:
            return self.leaf(element, shape)
        adds_products = element in ("f32", "i32") and self.matmuls_left > 0 and self.chance(0.7)
        limit = 60 if element == "i8" else 400
        if adds_products:
            initial = [self.at_most(self.start_of_sums(element, shape), limit)]
        else:
            initial = [self.make(element, shape, limit) for _ in range(self.pick([1, 1, 2]))]
        step = self.pick([20, 32, 40, 64])
        stop = self.pick([*self.indices[1:], self.constant(self.pick([0, 20, 70]))])
        bounds = f"{self.constant(0)} to {stop} step {self.constant(step)}"
        counter = self.fresh()
        arguments = [Tile(self.fresh(), element, shape, limit) for _ in initial]
        results = [self.fresh() for _ in initial]
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(arguments, initial, strict=True))
        types = ", ".join(f"!tile.tile<{value.type}>" for value in initial)
        header = f"scf.for {counter} = {bounds} iter_args({pairs}) -> ({types}) {{"
        self.lines.append(f"{', '.join(results)} = {header}")
        with self.scope():
            self.counters.append(counter)
            if adds_products and self.matmuls_left > 0:
                yielded = [self.matmul(element, shape, arguments[0])]
                limit = yielded[0].bound * MAX_TRIPS
            else:
                self.tiles += arguments
                yielded = [self.next_value(arguments, limit) for _ in arguments]
            self.lines.append(f"scf.yield {', '.join(t.name for t in yielded)} : {types}")
        self.lines.append("}")
        self.tiles += [Tile(name, element, shape, limit) for name in results]
        return self.tiles[-1]

    def next_value(self, arguments, limit):
        old = self.pick(arguments)
        if old.element == "i8" or self.chance(0.25):
            return self.make(old.element, old.shape, limit)
        other = self.make(old.element, self.narrower(old.shape), limit)
        text = f"tile.{self.pick(['add', 'add', 'max'])} {old.name}, {other.name}"
        return self.at_most(self.tile(text, old.element, old.shape, limit + other.bound), limit)

    def write_output(self, output):
        shape = self.pick(self.sides), self.pick(self.sides)
        value = self.make(self.pick(["f32", "f32", "f32", "f16", "i32"]), shape, 2**20)
        if value.element != "f32":
            value = self.tile(f"tile.cast {value.name}", "f32", shape, value.bound)
        scatters = self.chance(0.1)
        strides = [SIDE * SIDE, *self.pick([[SIDE, 1]] * 3 + [[1, SIDE]] * (not scatters))]
        rows = self.pick([SIDE, SIDE, SIDE, "%n0"])
        text = f"tile.view %y{output}[0] shape [{ITEMS}, {rows}, 80] strides {strides}"
        address = f"{value.name}, {self.value(text)}[%item, 0, 0]"
        if scatters:
            ids = self.value(f"tile.view %ids[{SIDE * SIDE - 70}] shape [70, 1] strides [1, 1]")
            self.lines.append(f"tile.scatter {address} by {ids}[0, 0] stride 80 limit 2")
        else:
            self.lines.append(f"tile.store {address}")

    @property
    def text(self):
        outputs = [f"y{number}" for number in range(OUTPUTS)]
        pointers = {**INPUTS, **dict.fromkeys(outputs, "f32")}
        parameters = [f"%{name}: !tile.ptr<{element}>" for name, element in pointers.items()]
        parameters += [f"%{name}: index" for name in INDICES]
        ports = [f"%{name}: !model.tensor<{e}[{SIDE}, {SIDE}]>" for name, e in INPUTS.items()]
        ports += [f"%{name}_carrier: !model.tensor<i8[{name}]>" for name in INDICES]
        result = f"f32[{ITEMS}, {SIDE}, {SIDE}]"
        results = ", ".join([f"!model.tensor<{result}>"] * OUTPUTS)
        arguments = ", ".join(f"%{name}" for name in (*pointers, *INDICES))
        lines = [
            "tile.kernel @mark(%y: !tile.ptr<f32>) {",
            f"%all = tile.view %y[0] shape [{ITEMS * SIDE}, {SIDE}] strides [{SIDE}, 1]",
            f"%marker = tile.splat {MARKER} : f32[{SIDE}, {SIDE}]",
            f"tile.grid (%row) to [{ITEMS * SIDE}] step [{SIDE}] {{",
            "tile.store %marker, %all[%row, 0]",
            "}",
            "}",
            f"tile.kernel @random({', '.join(parameters)}) {{",
            f"tile.grid (%item) to [{ITEMS}] step [1] {{",
            *self.lines,
            "}",
            "}",
            f"func.func @main({', '.join(ports)}) -> ({results}) {{",
            *(f"%{name} = model.size [{name} - 1]" for name in INDICES),
            *(f"%{name} = model.alloc : {result}" for name in outputs),
            *(f"tile.launch @mark(%{name}) blocks 1" for name in outputs),
            f"tile.launch @random({arguments}) blocks {self.blocks}",
            f"func.return {', '.join(f'%{name}' for name in outputs)} : {results}",
            "}",
        ]
        return "\n".join(lines)


def random_inputs(rng):
    dtypes = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i8": np.int8}
    inputs = {n: rng.integers(-3, 4, (SIDE, SIDE)).astype(dtypes[e]) for n, e in INPUTS.items()}
    inputs["ids"][-1] = rng.integers(-1, 2, SIDE)  # A scatter takes its indices from here.
    return inputs


def check(seed, folder):
    """Compile one kernel, and compare it with the evaluator at several sizes."""
    kernel = RandomKernel(seed)
    path = Path(folder) / f"kernel{seed}.mlir"
    path.write_text(kernel.text)
    model = sfumato.load(path)
    started = time.process_time()
    program = sfumato.compile(model, target=kernel.target)
    seconds = time.process_time() - started
    launch = [op for op in model.module.walk() if isinstance(op, tile.LaunchOp)][-1]
    vector_cores = load_target(kernel.target).chip.vector_cores_per_cube
    rng = np.random.default_rng(seed)
    for choices in ([0, 1, 2], [0, 1, 7, 19, 33, 64, 80], [41, 50, 65, 79]):
        inputs = random_inputs(rng)
        sizes = [int(size) for size in rng.choice(choices, len(INDICES))]
        wide = [x.astype(np.float64 if x.dtype.kind == "f" else np.int64) for x in inputs.values()]
        expected = [np.full((ITEMS, SIDE, SIDE), MARKER) for _ in range(OUTPUTS)]
        run_launch(launch, [*wide, *expected, *sizes], kernel.blocks, vector_cores)
        for name, size in zip(INDICES, sizes, strict=True):
            inputs[f"{name}_carrier"] = np.zeros(size + 1, np.int8)
        result = program.run(inputs)
        assert result.report.race_check == "clean"
        for (name, got), wanted in zip(result.outputs.items(), expected, strict=True):
            np.testing.assert_array_equal(got, wanted, f"{name} at the sizes {sizes}")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, help="the first seed that is not checked")
    parser.add_argument("--show", action="store_true", help="print each kernel")
    options = parser.parse_args()
    failed = []
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.end):
            if options.show:
                print(RandomKernel(seed).text)
            try:
                seconds = check(seed, folder)
                slowest = max(slowest, seconds)
                assert seconds <= MAX_COMPILE_SECONDS, f"the compilation took {seconds:.0f} s"
            except (AssertionError, sfumato.InputError, sfumato.Fault) as error:
                failed.append(seed)
                print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
            except Exception:
                failed.append(seed)
                print(f"seed {seed}: {traceback.format_exc()}", flush=True)
    print(f"{len(failed)} failed: {failed}. The slowest compilation took {slowest:.1f} s.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
