"""Checks that a module can be printed, and puts the source files together."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

from xdsl.dialects.builtin import ModuleOp

from ...analysis.module_target import target_of
from ...dialects import aicore
from ...dialects.aicore import Memory, Unit
from ...dialects.aicore.legality import expect_legal
from ...dialects.aicore.streams import ON_HOST
from ...dialects.common.verification import verify
from ...errors import InputError
from ...targets import DEFAULT_TARGET, Target, load_target
from . import host, tasks
from .kernels import kernel_functions, launcher_head
from .signatures import signatures_of
from .text import joined

_FIXED_FILES = ("address.h", "core.h", "scalar.h", "plan.h", "plan.cpp", "main.cpp")
_OWN_DIRECTIVE = re.compile(r'(?m)^(#include "(address|core|launches)\.h"|#pragma once)\n')


def expect_back_end(target: Target) -> None:
    """A target file may change the 910B's speeds and its number of cores, but not what they are."""
    real = load_target(DEFAULT_TARGET)
    advice = "compile for one of 910b1, 910b2, 910b3 and 910b4"
    has_same_cores = target.chip.vector_cores_per_cube == real.chip.vector_cores_per_cube
    if target.features != real.features or not has_same_cores:
        raise InputError(
            f"there is an Ascend C back end only for the 910B, and {target.name} has other cores; "
            f"{advice}"
        )
    for memory in (memory for memory in Memory if not memory.is_global):
        if target.capacity_bytes(memory) > real.capacity_bytes(memory):
            raise InputError(f"{target.name} has more bytes of {memory} than a real 910B; {advice}")
    if target.sync.flag_ids > real.sync.flag_ids:
        raise InputError(f"{target.name} has more flags than a real 910B; {advice}")


def expect_printable(module: ModuleOp) -> None:
    target = target_of(module)
    expect_back_end(target)
    verify(module)
    aicore.check_capacity(module, target)
    expect_legal(module, target)


def kernel_source(module: ModuleOp) -> str:
    """The kernels for the AI Cores with our headers pasted in, so that they build by themselves."""
    sources = _Sources(module)
    kernels = sources.kernels()
    core = _support("core.h").replace('#include "scalar.h"\n', _support("scalar.h"))
    whole = "\n".join([_support("address.h"), sources.launches(), core, kernels])
    return _OWN_DIRECTIVE.sub("", whole)


def project_sources(module: ModuleOp) -> tuple[dict[str, str], str]:
    """The text of each file that the build needs, and a digest by which it knows its own data."""
    sources = _Sources(module)
    texts = {"kernels.asc": sources.kernels()}
    host_tasks = sources.host_tasks()
    if sources.on_aicpu:
        texts["tasks.aicpu"] = sources.aicpu_tasks()
        texts["aicpu.h"] = _support("aicpu.h")
    texts["launches.h"] = sources.launches()
    functions = [*host_tasks, host.describe_model(module, sources.signatures)]
    whole = "".join([*texts.values(), *map(joined, functions)])
    # With a letter first, a spreadsheet cannot take it for a number.
    digest = f"p{hashlib.sha256(whole.encode()).hexdigest()[:16]}"
    constants = [f'const char* const kProgramDigest = "{digest}";']
    texts["model.cpp"] = _file(
        "What one run of the model launches, for any value of its named sizes.",
        ['#include "launches.h"', '#include "plan.h"'],
        [constants, *functions],
    )
    texts["CMakeLists.txt"] = Template(_support("CMakeLists.txt")).safe_substitute(
        find_aicpu="find_package(AICPU REQUIRED)\n" if sources.on_aicpu else "",
        aicpu_language=" AICPU" if sources.on_aicpu else "",
        aicpu_source=" tasks.aicpu" if sources.on_aicpu else "",
    )
    return texts | {name: _support(name) for name in _FIXED_FILES}, digest


def _support(name: str) -> str:
    return (Path(__file__).parent / "support" / name).read_text(encoding="utf-8")


def _file(purpose: str, includes: Sequence[str], parts: Iterable[Sequence[str]]) -> str:
    body = [line for part in parts if part for line in (*part, "")]
    return joined(
        [
            f"// {purpose}",
            *includes,
            "",
            "namespace sfumato {",
            "",
            *body,
            "}  // namespace sfumato",
        ]
    )


def _runs_on_host(task: object) -> bool:
    return isinstance(task, aicore.TaskOp) and task.timing.data == ON_HOST


class _Sources:
    """`launches` comes last, since printing a kernel decides the fields of its table."""

    def __init__(self, module: ModuleOp):
        expect_printable(module)
        self.module = module
        self.target = target_of(module)
        self.signatures = signatures_of(module)
        everything = self.signatures.values()
        # A SuperKernel needs the definitions of its sub-kernels before it.
        self.on_cores = sorted(
            (x for x in everything if x.unit.is_core), key=lambda x: not x.is_called
        )
        scalar_tasks = [x for x in everything if x.unit is Unit.AICPU]
        self.on_aicpu = [x for x in scalar_tasks if not all(map(_runs_on_host, x.runs))]
        self.on_host = [x for x in everything if x.unit is Unit.SDMA and x.runs]
        self.on_host += [x for x in scalar_tasks if any(map(_runs_on_host, x.runs))]

    def kernels(self) -> str:
        parts = [kernel_functions(x, self.signatures, self.target) for x in self.on_cores]
        for signature in self.on_aicpu:
            parts.append([f"extern {tasks.aicpu_entry_head(signature)};"])
            parts.append(tasks.aicpu_launcher(signature))
        return _file(
            "The kernels for the AI Cores. They hold all their flags and barriers already.",
            ['#include "launches.h"', '#include "core.h"'],
            parts,
        )

    def aicpu_tasks(self) -> str:
        return _file(
            "The tasks for the AICPU.",
            ['#include "launches.h"', '#include "aicpu.h"'],
            map(tasks.aicpu_entry, self.on_aicpu),
        )

    def host_tasks(self) -> list[list[str]]:
        return list(map(tasks.host_function, self.on_host))

    def launches(self) -> str:
        scratch_bytes = host.scratch_bytes(self.module)
        constants = [
            f"constexpr int64_t kCubeCores = {self.target.chip.cube_cores};",
            f"constexpr int64_t kScratchBytes = {scratch_bytes};  // For each cube core.",
            f"constexpr int64_t kEvents = {host.event_count(self.module)};  // For each launch.",
            f"constexpr int64_t kCounters = {host.counter_count(self.module)};",
            f"constexpr int64_t kClockMhz = {max(round(self.target.chip.clock_mhz), 1)};",
        ]
        tables = [
            x.table.declaration(f"{x.name}Args", x.needs)
            for x in self.signatures.values()
            if x.table is not None
        ]
        heads = [f"{launcher_head(x)};" for x in self.on_cores if x.is_launched]
        heads += [f"{tasks.aicpu_launcher_head(x)};" for x in self.on_aicpu]
        return _file(
            "What the host and the device share: the kernels' arguments, and how to launch them.",
            ["#pragma once", '#include "address.h"'],
            [constants, *tables, heads],
        )
