"""Says which nodes an instruction computes in one run of its kernel.

Runs with equal work share a kernel, whose instructions have the locations of only one of them.
"""

from collections.abc import Sequence

from xdsl.ir import Operation

from ...dialects.common.diagnostics import origin_names, place
from ..reports.report import TaskLabel


class Attribution:
    def __init__(self, labels: Sequence[TaskLabel]):
        self._labels = labels
        self._runs_of: dict[str, list[TaskLabel]] = {}
        for label in labels:
            for node in () if label.has_calls else label.nodes:
                self._runs_of.setdefault(node, []).append(label)

    def nodes(self, op: Operation, task: int) -> list[str]:
        """The run's nodes that the instruction stands for. Empty if it serves the whole run."""
        label = self._labels[task]
        found = (self._counterpart(name, label) for name in origin_names(op.location))
        return list(dict.fromkeys(name for name in found if name is not None))

    def _counterpart(self, name: str, label: TaskLabel) -> str | None:
        """Runs of one kernel list their nodes in the same order."""
        runs = self._runs_of.get(name, ())
        if any(run is label for run in runs):
            return name
        alike = (
            run for run in runs if (run.name, len(run.nodes)) == (label.name, len(label.nodes))
        )
        twin = next(alike, None)
        return None if twin is None else label.nodes[twin.nodes.index(name)]

    def place(self, op: Operation, task: int) -> str:
        """As in a fault: `file:line:column` for source text, or else the run's own nodes."""
        label = self._labels[task]
        names = origin_names(op.location)
        is_kernel = bool(label.nodes) and not label.has_calls
        # A view, such as a reshape, is in no run's nodes, but may be of another layer all the same.
        is_foreign = any(
            name not in label.nodes
            and (name in self._runs_of or (is_kernel and not name.startswith("line ")))
            for name in names
        )
        written = place(op)
        if not is_foreign:
            return written
        own = self.nodes(op, task) or (label.nodes if is_kernel else [])
        if not own:
            return f"kernel '{label.name}'"
        nodes = " and ".join(name if name.startswith("line ") else f"node '{name}'" for name in own)
        # The line of a kernel's own source, as in Triton, holds for all its runs.
        line, has_origin, _ = written.partition(" (from ")
        return f"{line} (from {nodes})" if has_origin and not line.startswith("node '") else nodes
