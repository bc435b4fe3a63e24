"""What `--print-pipeline`, `--print-ir-after` and `--time-passes` write to standard error."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.printer import Printer
from xdsl.utils.arg_spec import ArgSpec, ParameterType

from ...errors import InputError


@dataclass(frozen=True)
class Inspection:
    print_pipeline: bool = False
    print_ir_after: tuple[str, ...] = ()
    """Names of passes, or `all`."""
    time_passes: bool = False

    def show_pipeline(self, steps: Sequence[ModulePass]) -> None:
        names = [step.name for step in steps]
        for name in self.print_ir_after:
            if name not in ("all", *names):
                raise InputError(
                    f"cannot print the IR after '{name}', which is not in this pipeline: "
                    f"{', '.join(dict.fromkeys(names))}"
                )
        if self.print_pipeline:
            print(",".join(map(pass_text, steps)), file=sys.stderr)

    def wants_ir_after(self, step: ModulePass) -> bool:
        return step.name in self.print_ir_after or "all" in self.print_ir_after

    def show_ir(self, step: ModulePass, module: ModuleOp) -> None:
        # The first characters are the marker of `--split-input-file`.
        print(f"// -----// IR after {step.name} //----- //", file=sys.stderr)
        Printer(sys.stderr).print_op(module)
        print(file=sys.stderr)

    def show_times(self, seconds: Sequence[tuple[str, float]]) -> None:
        if not self.time_passes:
            return
        total = sum(spent for _, spent in seconds)
        print("seconds   share  pass", file=sys.stderr)
        for name, spent in [*seconds, ("total", total)]:
            print(f"{spent:7.3f}  {spent / (total or 1):6.1%}  {name}", file=sys.stderr)


def pass_text(step: ModulePass) -> str:
    """The pass with its options, as `sfumato-opt -p` takes it."""
    options = {
        name.replace("_", "-"): tuple(map(_escaped, values))
        for name, values in step.spec().parameters.items()
    }
    return str(ArgSpec(step.name, options))


def _escaped(value: ParameterType) -> ParameterType:
    """xDSL puts a string in quotes, but does not escape what is in it."""
    if isinstance(value, str):
        return value.replace("\\", "\\\\").replace('"', '\\"')
    return value
