"""The kernels of the vendor's two tuning tutorials, which a row with `case=` runs at its sizes."""

from xdsl.dialects.builtin import ModuleOp

from .published import cases
from .task import Unsupported


def add_kernel(number: int, rows: int, columns: int) -> ModuleOp:
    case = cases().get(f"add_tutorial/{number}")
    if case is None:
        raise Unsupported(f"no kernel for case {number} of the add tutorial")
    return case.resized(rows=rows, columns=columns).program().module


def matmul_kernel(number: int, m: int, n: int, k: int) -> ModuleOp:
    """C = A x B, with B stored as [n, k]."""
    case = cases().get(f"matmul_tutorial/{number}")
    if case is None or min(m, n, k) < 1 or m % 1024 or k % 512:
        raise Unsupported(f"no kernel for case {number} of the matmul tutorial at this size")
    return case.resized(m=m, n=n, k=k).program().module
