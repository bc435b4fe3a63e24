"""The whole way: emit, build, run on the recorder, and run the record on the simulator."""

from dataclasses import replace

import numpy as np

from sfumato.dialects.model import interface
from sfumato.runtime.executable import Executable

from . import building
from .record import Record


def without_scalar_costs(target):
    """A record has no scalar code, and no loops to keep its code small.

    So its time can only be compared on a chip on which neither costs anything.
    """
    scalar = replace(
        target.scalar,
        operation_cycles=0,
        dependent_operation_cycles=0,
        divide_cycles=0,
        branch_cycles=0,
    )
    icache = replace(target.icache, scalar_code_bytes=0, instruction_code_bytes=0)
    return replace(target, scalar=scalar, icache=icache)


class Trip:
    """It builds the source once, and runs that executable on every sample."""

    def __init__(self, program, folder, cache):
        self.program = program
        self.folder = folder
        self.cache = cache
        self.executable = None
        self.samples = 0

    def emit(self, dims=None, inputs=None):
        self.samples += 1
        self.emitted = self.folder / f"emitted{self.samples}"
        self.work = self.folder / f"work{self.samples}"
        self.work.mkdir()
        self.dims = dims
        self.inputs = self.program.random_inputs(dims) if inputs is None else inputs
        self.program.emit(self.emitted, self.inputs, dims)

    def build(self):
        self.executable = building.build(self.emitted, self.work, self.cache)

    def run_host(self):
        return building.run(self.executable, self.emitted, self.work)

    def read_back(self):
        """The outputs' bytes and the report. It raises a Fault if the record has a race."""
        done = self.run_host()
        assert done.returncode in (0, 1), done.stderr
        # Emitted source cannot say that its flags are lenient.
        is_lenient = any("lenient_flags" in op.properties for op in self.program.module.ops)
        return Record(self.work, without_scalar_costs(self.program.target), is_lenient).run()

    def original(self):
        """The outputs of the program itself, and its report."""
        program, inputs = self.program._for(self.inputs, self.dims)
        executable = Executable(
            program.module, without_scalar_costs(program.target), program.weights
        )
        return executable.run(inputs, dims=self.dims)

    def has_same_bits(self, found, outputs):
        """`found` is as the chip stores it, and `outputs` has the types that the model gives."""
        program, _ = self.program._for(self.inputs, self.dims)
        ports = interface.outputs(interface.entry_function(program.module))
        ports = [port for port in ports if outputs[port.name].size]
        return all(
            np.frombuffer(data, port.type.element.dtype).astype(port.given_as.dtype).tobytes()
            == outputs[port.name].tobytes()
            for data, port in zip(found, ports, strict=True)
        )

    def check(self, dims=None, inputs=None):
        """Asserts the same bits and no race. Gives the ratio of the two times."""
        self.emit(dims, inputs)
        if self.executable is None:
            self.build()
        found, report = self.read_back()
        expected, expected_report = self.original()
        assert self.has_same_bits(found, expected)
        assert report.launches == expected_report.launches
        return report.time_us / expected_report.time_us if report.launches else 1
