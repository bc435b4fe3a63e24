"""Runs the vendor's compiler on a Triton kernel, as far as it goes without CANN.

Triton's Ascend backend gives linalg, and `bishengir-compile` places and synchronises that. Its last
step needs the closed `hivmc`, so it always fails there. The result is the dump from before.
"""

import importlib.util
import os
import re
import subprocess
import tempfile
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...targets import Target
from ..triton.signature import Signature
from ..triton.ttir import is_ascend_triton, run_frontend
from .kernel import expect_a_910b

BLOCK_LOOP_OPTION = "all_blocks_parallel"
"""A keyword of a launch. It stands for the vendor's TRITON_ALL_BLOCKS_PARALLEL."""

_CHIPS = {24: "Ascend910B1", 20: "Ascend910B3"}
"""By the number of cube cores. The vendor's other 910Bs have the same cores and buffers."""
_FIXED_FLAGS = (
    "--enable-hfusion-compile=true",
    "--enable-hivm-compile=true",
    "--enable-triton-kernel-compile=true",
    "--mlir-disable-threading",
    "--mlir-print-ir-before=convert-hivm-to-std",
    "--mlir-print-ir-module-scope",
    "--mlir-print-debuginfo",
)
_FLAGS_OF_OPTIONS = {
    "multibuffer": "enable-auto-multi-buffer",
    "enable_auto_bind_sub_block": "enable-auto-bind-sub-block",
    "enable_hivm_auto_cv_balance": "enable-hivm-auto-cv-balance",
    "sync_solver": "enable-hivm-graph-sync-solver",
    "unit_flag": "enable-hivm-unit-flag-sync",
    "inject_barrier_all": "enable-hivm-inject-barrier-all-sync",
    "inject_block_all": "enable-hivm-inject-block-all-sync",
    "limit_auto_multi_buffer_only_for_local_buffer": (
        "limit-auto-multi-buffer-only-for-local-buffer"
    ),
    "limit_auto_multi_buffer_of_local_buffer": "limit-auto-multi-buffer-of-local-buffer",
    "set_workspace_multibuffer": "set-workspace-multibuffer",
    "tile_mix_vector_loop": "tile-mix-vector-loop",
    "tile_mix_cube_loop": "tile-mix-cube-loop",
    "disable_auto_inject_block_sync": "disable-auto-inject-block-sync",
}
_TIMEOUT_SECONDS = 300
_DUMP_HEADING = re.compile(r"(?m)^// -+// IR Dump Before ConvertHIVMToStandard.*\n")
_AFTER_THE_DUMP = re.compile(r"(?m)^(?:\[ERROR\]|\[WARNING\]|loc\(.*\): error:)")
_DIAGNOSTIC = re.compile(r"(?m)^(.*?)\berror: (?!External hivmc)(.*)")


class _Refusal(Exception):
    """Holds all that one of the vendor's programs has printed."""


def compile_to_hivm(
    function: Any,
    signature: Signature,
    constants: Mapping[str, object],
    options: Mapping[str, object],
    target: Target,
) -> str:
    """`function` is a `JITFunction`, and `options` are those of the vendor's backend."""
    expect_a_910b(target)
    compiler = _installed_compiler()
    frontend = run_frontend(function, signature, constants, options)
    settings: dict[str, Any] = dict(frontend.options.__dict__)
    flags = [
        f"--{flag}={settings[option]}"
        for option, flag in _FLAGS_OF_OPTIONS.items()
        if settings.get(option) is not None
    ]
    cube_cores = target.chip.cube_cores
    flags.append(f"--target={_CHIPS.get(cube_cores, _CHIPS[24])}")
    try:
        linalg = _to_linalg(frontend.backend, frontend.options, frontend.module, settings)
        if options.get(BLOCK_LOOP_OPTION, True) and cube_cores in _CHIPS:
            try:
                return _to_hivm(compiler, linalg, [*flags, "--enable-auto-blockify-loop"])
            except _Refusal:
                pass  # The loop doubles buffers, so the kernel may still fit without it.
        return _to_hivm(compiler, linalg, flags)
    except _Refusal as refusal:
        raise InputError(_describe(str(refusal), function)) from None


def _installed_compiler() -> Path:
    package = importlib.util.find_spec("ascendnpuir")
    folders = package.submodule_search_locations if package else None
    if not folders or not is_ascend_triton():
        raise InputError(
            "the vendor's compiler needs the packages triton-ascend and ascendnpu-ir; "
            "`pip install 'sfumato[triton]'` installs them"
        )
    return Path(folders[0]) / "bin" / "bishengir-compile"


@contextmanager
def _keeping_locations() -> Generator[None]:
    """The backend drops them unless this variable says otherwise."""
    name = "TRITON_DISABLE_LINE_INFO"
    old = os.environ.get(name)
    os.environ[name] = "0"
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if old is None else {name: old})


def _to_linalg(backend: Any, options: Any, module: Any, settings: dict[str, Any]) -> str:
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options)
    if "ttadapter" not in stages or settings["compile_on_910_95"]:
        raise InputError("these options of the vendor's backend are not for a 910B")
    try:
        with _keeping_locations():
            return stages["ttadapter"](stages["ttir"](module, settings), settings)
    except subprocess.CalledProcessError as failure:
        raise _Refusal(failure.stderr.decode(errors="replace")) from None
    except (RuntimeError, OSError) as failure:
        raise _Refusal(f"error: {failure}") from None


def _to_hivm(compiler: Path, linalg: str, flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "kernel.mlir").write_text(linalg, encoding="utf-8")
        try:
            done = subprocess.run(
                [compiler, "kernel.mlir", *flags, *_FIXED_FLAGS, "-o", "kernel.o"],
                cwd=folder,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as failure:
            raise InputError(f"cannot run the vendor's compiler: {failure}") from None
    messages, *dumps = _DUMP_HEADING.split(done.stderr.decode(errors="replace"))
    if not dumps:
        raise _Refusal(messages)
    hivm, *_ = _AFTER_THE_DUMP.split(dumps[-1])
    # The step into the library can still refuse an operation, and a chip would then get no code.
    if "External hivmc" not in dumps[-1] and done.returncode:
        raise _Refusal(dumps[-1].removeprefix(hivm))
    return hivm.rstrip() + "\n"


def _reason_without_a_diagnostic(output: str) -> str:
    if "Stack dump" in output:
        return "it crashes"
    lines = (line for line in output.splitlines() if line.strip() and "hivmc" not in line)
    return next(lines, "it stops without giving a reason")


def _describe(output: str, function: Any) -> str:
    """The first error that says more than that the pipeline failed, at a line of the user's."""
    code = function.fn.__code__
    own_place = re.compile(rf'{re.escape(code.co_filename)}"?:(\d+):(\d+)')
    errors = sorted(_DIAGNOSTIC.findall(output), key=lambda error: "Failed to run" in error[1])
    location, reason = errors[0] if errors else ("", _reason_without_a_diagnostic(output))
    place = own_place.search(location)
    line, column = place.groups() if place else (code.co_firstlineno, 1)
    return f"{code.co_filename}:{line}:{column}: the vendor's compiler refuses this: {reason}"
