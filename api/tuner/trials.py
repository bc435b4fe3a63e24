"""What a worker does for a search: find the kernels, and time a set of choices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass

from ... import passes
from ...analysis.graph.fusions import kernel_names
from ...analysis.iteration_spaces import iteration_spaces
from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.planning.program import ProgramPlanning
from ...dialects import aicore, graph, model, tile
from ...dialects.common import sizes
from ...dialects.model import interface
from ...errors import Fault, InputError
from ...frontends.loaded import Model
from ...frontends.mlir import new_context
from ...passes.graph.fix_dimensions import substitute_sizes
from ...runtime.report import Report
from ..compiler import compile
from ..options import level_of
from ..studies.jobs import Job
from ..tuning.choices import Choices, KernelChoice, first_choosing_pass
from ..tuning.file import Trial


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


def _split_pipeline(job: Job, choices: Choices) -> tuple[list[ModulePass], list[ModulePass]]:
    """The passes that no choice changes, and those from the first schedule on."""
    steps = job.pipeline(choices.disable)
    first = first_choosing_pass(steps)
    if first is None:
        raise InputError("a pipeline without convert-graph-to-tile cannot be tuned")
    return steps[:first], choices.applied_to(steps[first:])


@lru_cache(maxsize=2)
def fused_model(job: Job) -> Model:
    """The model just before its schedules are chosen."""
    level = level_of(job.model.module)
    if level == "aicore":
        raise InputError("the model is at the aicore level, where nothing is left to choose")
    earlier, _ = _split_pipeline(job, Choices())

    def only_earlier(_: list[ModulePass]) -> list[ModulePass]:
        return earlier

    options: dict[str, Any] = job.options | {"plugins": only_earlier}
    return Model(compile(job.model, to=level, **options).module, job.model.weights)


def _paired_fusions(
    module: ModuleOp, copy: ModuleOp
) -> Iterator[tuple[ProgramPlanning, graph.FusionOp, ProgramPlanning, graph.FusionOp]]:
    """Each fusion of the model and of its loops, with its function's planning, in both modules."""
    for functions in zip(interface.functions(module), interface.functions(copy), strict=True):
        own, other = map(ProgramPlanning, functions)
        for fusion, copied in zip(own.traced, other.traced, strict=True):
            yield own, fusion, other, copied


def survey(job: Job, dims: Mapping[str, int]) -> tuple[list[Tunable], bool]:
    """The kernels to tune, and whether they are merged into a SuperKernel."""
    module = fused_model(job).module
    target = target_of(module)
    cubes = cube_cores_of(module, target)
    vectors = cubes * target.chip.vector_cores_per_cube
    at_sizes = module.clone()
    for op in at_sizes.walk():
        substitute_sizes(op, dims)
    names = kernel_names(module)

    found: dict[str, Tunable] = {}
    for planning, fusion, fixed_planning, at_these_sizes in _paired_fusions(module, at_sizes):
        name = names.get(fusion)
        if name is None or name in found or not fixed_planning.traced[at_these_sizes].spaces:
            continue
        planner = planning.planner(fusion)
        kind = planner.space.kind
        start = (fusion.schedules or fixed_planning.chosen(at_these_sizes))[0]
        if start.kind != kind:
            start = planner.choose()
        whole = iteration_spaces(fusion)[0].extents
        extents = tuple(sizes.evaluate(extent, dims) for extent in whole)
        cores = vectors if kind == "vector" else cubes
        found[name] = Tunable(name, kind, start.tile, extents, cores)

    launches = [op for op in module.walk() if isinstance(op, tile.LaunchOp)]
    for kernel in filter(None, (launch.find_kernel() for launch in launches)):
        has_matmul = any(isinstance(op, tile.MatmulOp) for op in kernel.walk())
        name = kernel.family_name
        found[name] = Tunable(name, "given", (), (), cubes if has_matmul else vectors)
    count = len(names) + len(launches)
    return list(found.values()), count > 1 and "superkernel" not in job.disable


@lru_cache(maxsize=2)
def _kernels_alone(job: Job) -> dict[str, ModuleOp]:
    """A module for each generated kernel, in which a choice is quickly found not to fit."""
    module = fused_model(job).module
    body = interface.entry_function(module).body
    requirements = [op for op in body.ops if isinstance(op, model.RequireOp)]
    fusions = {name: fusion for fusion, name in kernel_names(module).items()}
    found: dict[str, ModuleOp] = {}
    for name, original in fusions.items():
        block = Block([op.clone() for op in requirements])
        values: dict[SSAValue, SSAValue] = {}
        for operand in original.operands:
            if isinstance(operand.owner, model.WeightOp):
                block.add_op(operand.owner.clone(values))
            else:
                values[operand] = block.insert_arg(operand.type, len(block.args))
        fusion = original.clone(values)
        block.add_ops([fusion, func.ReturnOp(*fusion.results)])
        function = func.FuncOp("main", (block.arg_types, fusion.result_types), Region(block))
        found[name] = ModuleOp([function], dict(module.attributes))
    return found


def _fits(job: Job, name: str, choice: KernelChoice) -> bool:
    if (alone := _kernels_alone(job).get(name)) is None:
        return True
    module = alone.clone()
    (own_name,) = kernel_names(module).values()
    try:
        for step in _split_pipeline(job, Choices({own_name: choice}))[1]:
            step.apply(new_context(), module)
            if isinstance(step, passes.InsertSyncPass):
                break
        aicore.check_capacity(module, target_of(module))
    except InputError:
        return False
    return True


def time_choices(job: Job, dims: Mapping[str, int], choices: Choices) -> Trial:
    """Time all the choices as they are. Any error is raised."""
    fused = fused_model(job)
    target = job.options["target"]
    cores = job.options["cores"]
    program = compile(fused, target, cores=cores, pipeline=_split_pipeline(job, choices)[1])
    report = program.time(dims, job.cache, check=True)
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
    except (InputError, Fault) as error:
        if choices == Choices():
            raise
        return Trial(kept, None, {}, refused, error.kind if isinstance(error, Fault) else None)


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
    if report.kernels:
        # The launch ends once its counters are reset, which follows the last kernel.
        shares[families[report.kernels[-1].name]] += report.time_us - reached
    return shares
