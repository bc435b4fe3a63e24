"""What a worker does for a search: find the kernels, and time a set of choices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass

from ... import passes
from ...analysis.module_target import cube_cores_of, target_of
from ...api.compiler import compile, level_of
from ...api.tuning.choices import Choices, KernelChoice
from ...api.tuning.file import Trial
from ...dialects import aicore, graph, model, tile
from ...dialects.common import sizes
from ...dialects.model import interface
from ...errors import Fault, InputError
from ...frontends.loaded import Model
from ...frontends.mlir import new_context
from ...lowering import GraphToTilePass
from ...lowering.graph_to_tile.convert import convert
from ...passes.graph.fix_dimensions import substitute_sizes
from ...runtime.report import Report
from ..jobs import Job


@dataclass(frozen=True)
class Tunable:
    name: str
    kind: str
    """`vector`, `matmul` or `attention`; `given` for a kernel that was written by hand."""
    tile: tuple[int, ...]
    """The cost model's choice for the sizes that are tuned."""
    extents: tuple[int, ...]
    cores: int
    """The most that it can use."""


@lru_cache(maxsize=2)
def _fused(job: Job) -> Model:
    """All that comes before tiling, which no choice changes."""
    if level_of(job.model.module) == "aicore":
        raise InputError("the model is at the aicore level, where nothing is left to choose")
    to = level_of(job.model.module)
    return Model(compile(job.model, to=to, **job.options).module, job.model.weights)


def _later_steps(job: Job, choices: Choices) -> list[ModulePass]:
    steps = choices.applied_to(job.pipeline(choices.disable))
    first = next((n for n, step in enumerate(steps) if isinstance(step, GraphToTilePass)), None)
    if first is None:
        raise InputError("a pipeline without convert-graph-to-tile cannot be tuned")
    return steps[first:]


def survey(job: Job, dims: Mapping[str, int]) -> tuple[list[Tunable], bool]:
    """The kernels, and whether a SuperKernel has several to merge."""
    module, step = _fused(job).module, _later_steps(job, Choices())[0]
    assert isinstance(step, GraphToTilePass)
    target, fixed = target_of(module), module.clone()
    for op in interface.entry_function(fixed).walk():
        substitute_sizes(op, dims)
    cubes, at_these_sizes = cube_cores_of(module, target), convert(step, fixed)
    vectors, found = cubes * target.chip.vector_cores_per_cube, dict[str, Tunable]()
    for number, tiled in convert(step, module.clone()).items():
        if (chosen := at_these_sizes.get(number)) is not None and tiled.name not in found:
            extents = tuple(sizes.evaluate(extent, dims) for extent in chosen.extents)
            start = chosen.tile if chosen.kind == tiled.kind else tiled.tile
            cores = vectors if tiled.kind == "vector" else cubes
            found[tiled.name] = Tunable(tiled.name, tiled.kind, start, extents, cores)
    launched = {op.find_kernel() for op in module.walk() if isinstance(op, tile.LaunchOp)}
    for kernel in (op for op in module.ops if isinstance(op, tile.KernelOp) and op in launched):
        cores = cubes if any(isinstance(op, tile.MatmulOp) for op in kernel.walk()) else vectors
        name = kernel.family_name
        found[name] = Tunable(name, "given", (), (), cores)
    starts = graph.FusionOp | tile.LaunchOp
    count = sum(isinstance(op, starts) for op in interface.entry_function(module).body.ops)
    return list(found.values()), count > 1 and "superkernel" not in job.disable


@lru_cache(maxsize=2)
def _kernels_alone(job: Job) -> dict[str, ModuleOp]:
    """A module for each generated kernel, in which a choice is quickly found not to fit."""
    module, step = _fused(job).module, _later_steps(job, Choices())[0]
    assert isinstance(step, GraphToTilePass)
    body = interface.entry_function(module).body
    fusions = [op for op in body.ops if isinstance(op, graph.FusionOp)]
    numbers = {tiled.name: number for number, tiled in convert(step, module.clone()).items()}
    requirements = [op for op in body.ops if isinstance(op, model.RequireOp)]
    found: dict[str, ModuleOp] = {}
    for name, number in numbers.items():
        block, values = Block([op.clone() for op in requirements]), dict[SSAValue, SSAValue]()
        for operand in fusions[number].operands:
            if isinstance(operand.owner, model.WeightOp):
                block.add_op(operand.owner.clone(values))
            else:
                values[operand] = block.insert_arg(operand.type, len(block.args))
        fusion = fusions[number].clone(values)
        block.add_ops([fusion, func.ReturnOp(*fusion.results)])
        function = func.FuncOp("main", (block.arg_types, fusion.result_types), Region(block))
        found[name] = ModuleOp([function], dict(module.attributes))
    return found


def _fits(job: Job, name: str, choice: KernelChoice) -> bool:
    if (alone := _kernels_alone(job).get(name)) is None:
        return True
    module = alone.clone()
    own_name = convert(GraphToTilePass(), alone.clone())[0].name
    try:
        for step in _later_steps(job, Choices({own_name: choice})):
            step.apply(new_context(), module)
            if isinstance(step, passes.InsertSyncPass):
                break
        aicore.check_capacity(module, target_of(module))
    except InputError:
        return False
    return True


def time_choices(job: Job, dims: Mapping[str, int], choices: Choices) -> Trial:
    """Time all the choices as they are. Any error is raised."""
    fused = _fused(job)
    target, cores = job.options["target"], job.options["cores"]
    program = compile(fused, target, cores=cores, pipeline=_later_steps(job, choices))
    report = program.time(dims, job.cache)
    return Trial(choices, report.time_us, _shares(report, program.module), {})


def run_trial(job: Job, dims: Mapping[str, int], choices: Choices) -> Trial:
    """An error of the compiler's own choices is raised. Any other only ends the trial."""
    # One kernel that does not fit must not spoil the trial for the others.
    refused = {
        name: choice
        for name, choice in choices.kernels.items()
        if len(choices.kernels) > 1 and choice.tile and not _fits(job, name, choice)
    }
    kept = replace(choices, kernels={n: x for n, x in choices.kernels.items() if n not in refused})
    try:
        return replace(time_choices(job, dims, kept), refused=refused)
    except (InputError, Fault):
        if choices == Choices():
            raise
        return Trial(kept, None, {}, refused)


def _shares(report: Report, module: ModuleOp) -> dict[str, float]:
    """The time of each family of kernels, with the barriers before them and no overlap twice."""
    kernels = (op for op in module.ops if isinstance(op, aicore.KernelOp))
    families = {kernel.reported_name: kernel.family_name for kernel in kernels}
    shares: dict[str, float] = {}
    reached = 0.0
    for row in report.kernels:
        end = max(row.start_us + row.time_us, reached)
        family = families[row.name]
        shares[family] = shares.get(family, 0.0) + end - reached
        reached = end
    return shares
