"""What `aicore.scalar_float` computes. Operands and results are the bits in the registers."""

import numpy as np

from .. import codes as c
from ..jit import bits_of_float, compiled, float_of_bits
from ..values.formats import narrow_f16, widen_f16

_LARGEST_INTEGER = 2**63 - 1


@compiled
def _to_integer(x: float) -> int:
    if x != x:
        return 0
    if abs(x) >= 2.0**63:
        return _LARGEST_INTEGER if x > 0 else -_LARGEST_INTEGER - 1
    return int(x)


@compiled
def float_function(function: int, a: int, b: int) -> int:
    x = float_of_bits(np.uint32(a))
    y = float_of_bits(np.uint32(b))
    if function == c.FLOAT_EQ:
        return int(x == y)
    if function == c.FLOAT_LT:
        return int(x < y)
    if function == c.FLOAT_LE:
        return int(x <= y)
    if function == c.TO_INTEGER:
        return _to_integer(x)
    if function == c.TO_F16:
        return int(np.int16(narrow_f16(np.uint32(a))))
    if function == c.FROM_F16:
        return int(np.int32(widen_f16(np.uint16(a))))

    if function == c.FLOAT_ADD:
        result = x + y
    elif function == c.FLOAT_SUB:
        result = x - y
    elif function == c.FLOAT_MUL:
        result = x * y
    elif function == c.FLOAT_DIV:
        result = x / y
    elif function == c.FLOAT_MAX:
        result = x if x >= y or x != x else y
    elif function == c.FLOAT_MIN:
        result = x if x <= y or x != x else y
    elif function == c.FLOAT_SQRT:
        result = np.sqrt(x)
    else:
        result = np.float32(a)
    return int(np.int32(bits_of_float(result)))
