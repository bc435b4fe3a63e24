"""The cycles of each step of the scalar unit. They follow from the code alone."""

from collections.abc import Mapping

import numpy as np

from ...dialects.common.elements import Array
from ...targets.target import Scalar
from ..engine import codes as c
from ..engine import instruction_set as isa

_DIVISIONS = (c.DIV, c.REM, c.FLOOR_DIV, c.CEIL_DIV)
_BRANCHES = (c.JUMP, c.JUMP_UNLESS, c.EXIT_LOOP, c.CALL, c.RETURN)
_LONG_FLOAT_FUNCTIONS = (c.FLOAT_DIV, c.FLOAT_SQRT)
_OPERATIONS_TO_DIVIDE_BY_CONSTANT = 3
"""Compilers multiply by the reciprocal, shift, and correct the sign."""
_OPERATIONS_FROM_QUOTIENT_TO_REMAINDER = 2


def step_cycles(steps: Array, sites: Array, constants: Mapping[int, int], scalar: Scalar) -> Array:
    """`constants` gives the register of each constant."""
    operation = steps["operation"]
    previous = np.roll(steps, 1)
    # Register 0 is the constant 0, and stands in for no result.
    follows_result = (previous["result"] != 0) & ~np.isin(previous["operation"], _BRANCHES)
    uses_result = (steps["a"] == previous["result"]) | (steps["b"] == previous["result"])
    cycles = np.where(
        follows_result & uses_result, scalar.dependent_operation_cycles, scalar.operation_cycles
    ).astype(np.float64)

    powers_of_two = [register for x, register in constants.items() if x > 0 and x & (x - 1) == 0]
    divides = np.isin(operation, _DIVISIONS) & ~np.isin(steps["b"], powers_of_two)
    has_quotient = (
        np.isin(previous["operation"], _DIVISIONS)
        & (steps["a"] == previous["a"])
        & (steps["b"] == previous["b"])
    )
    by_constant = np.isin(steps["b"], list(constants.values()))
    chained = scalar.dependent_operation_cycles
    cycles[divides] = scalar.divide_cycles
    cycles[divides & by_constant] = _OPERATIONS_TO_DIVIDE_BY_CONSTANT * chained
    cycles[divides & has_quotient] = _OPERATIONS_FROM_QUOTIENT_TO_REMAINDER * chained
    is_long_float = (operation == c.FLOAT) & np.isin(steps["c"], _LONG_FLOAT_FUNCTIONS)
    cycles[is_long_float] = scalar.divide_cycles
    cycles[np.isin(operation, _BRANCHES)] = scalar.branch_cycles

    issues = operation >= c.ISSUE
    is_sync = isa.IS_SYNC[sites["opcode"][steps["site"]]]
    cycles[issues] = scalar.issue_cycles
    cycles[issues & is_sync] = scalar.sync_issue_cycles
    return cycles
