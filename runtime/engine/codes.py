"""The numbers by which the engine knows scalar operations, pipes, memories and faults."""

from ...dialects.aicore import hardware

BLOCK = hardware.BLOCK_BYTES
REPEAT = hardware.REPEAT_BYTES
FRACTAL_ROWS = hardware.FRACTAL_ROWS
FRACTAL = hardware.FRACTAL_BYTES
FLAG_IDS = hardware.FLAG_IDS
PENDING_SETS = 4
"""How many sets of one flag keep their own times while they await their waits."""
CROSS_FLAG_IDS = hardware.CROSS_FLAG_IDS
CROSS_FLAG_MAX_COUNT = hardware.CROSS_FLAG_MAX_COUNT
FIRST_BARRIER_ID = hardware.FIRST_BARRIER_ID
EVENT_IDS = hardware.EVENT_IDS
COUNTER_IDS = hardware.COUNTER_IDS
COUNTER_BYTES = 4
SELF_ORDERED_FRACTALS = hardware.SELF_ORDERED_FRACTALS
LINE = hardware.LINE_BYTES
SECTOR = hardware.SECTOR_BYTES
DATA_CACHE_LINE = 64
COUNTERS = 2 * CROSS_FLAG_IDS
"""In mode 4 a cube core has the ids of both its vector cores."""
ONE_VECTOR, MODES = 3, 4
"""The engine's number for mode 4."""
MAX_VECTORS_PER_CUBE = hardware.MAX_VECTORS_PER_CUBE
ROUNDS = CROSS_FLAG_MAX_COUNT + 1

# These four follow the order of their enumerations in the dialects.
S, V, M, MTE1, MTE2, MTE3, FIX, PIPES = range(8)
GM, SCRATCH, UB, L1, L0A, L0B, L0C, BIAS, MEMORIES = range(9)
F32, F16, BF16, I8, U8, I32, I64, BOOL, F8, ELEMENTS = range(10)
CUBE, VECTOR, MIX, AICPU, SDMA, UNITS = range(6)
"""A combined core is a CUBE that has UB and the vector pipe too."""
ELEMENT_BYTES = (4, 2, 2, 1, 1, 4, 8, 1, 1)
ALIGNMENT = tuple(memory.alignment_bytes for memory in hardware.Memory)

# The ways between a core and global memory.
GM_TO_UB_ROUTE, UB_TO_GM_ROUTE, GM_TO_L1_ROUTE, ND2NZ_ROUTE, L0C_TO_GM_ROUTE = range(5)
SCALAR_ROUTE, CODE_ROUTE, SDMA_ROUTE, COUNTER_ROUTE, ROUTES = range(5, 10)

OUTWARD, INWARD = range(2)
"""The two ways through a chip's port to the network."""

# Scalar operations. The binary ones follow `scalars.BINARY`.
ADD, SUB, MUL, DIV, REM, FLOOR_DIV, CEIL_DIV, MIN, MAX, AND, OR, XOR = range(12)
SHIFT_LEFT, SHIFT_RIGHT, EQ, NE, LT, LE, GT, GE = range(12, 20)
SELECT, MOVE, MULTIPLY_ADD, ROTATE, WRAP, FLOAT, JUMP, JUMP_UNLESS, EXIT_LOOP = range(20, 29)
BLOCK_ID, BLOCK_COUNT, SUB_BLOCK_ID, PROGRAM, CALL, RETURN, PRELOAD, ISSUE, END = range(29, 38)

# What FLOAT computes. They follow `FloatFunction`.
FLOAT_ADD, FLOAT_SUB, FLOAT_MUL, FLOAT_DIV, FLOAT_MAX, FLOAT_MIN = range(6)
FLOAT_EQ, FLOAT_LT, FLOAT_LE, FLOAT_SQRT = range(6, 10)
FROM_INTEGER, TO_INTEGER, FROM_F16, TO_F16 = range(10, 14)

# They follow `Rounding`.
TO_ZERO, NEAREST_EVEN, DOWN, UP, NEAREST_AWAY = range(5)

# What a copy does with the values that are at its destination. They follow `ATOMICS`.
PLAIN, ATOMIC_ADD, ATOMIC_MAX, ATOMIC_MIN = range(4)

# Where an instruction keeps each field. Fields that no instruction has together share a slot.
ROWS = REPEATS = FLAG_ID = 0
COLUMNS = LANES = MODE = PAUSE = 1
DEPTH = COUNT = TOKEN = TO_VECTOR = USEFUL_BYTES = 2
DST_STRIDE = PITCH = ROUND = 3
SRC_STRIDE = FIRST_RECEIVER = 4
B_REPEAT = SWITCH = ROUNDING = RECEIVERS = 5
DST_BLOCK = BYPASS = USEFUL_ROWS = WITH_INDEX = 6
A_BLOCK = 7
B_BLOCK = BITS = 8
FIELDS = 9
ENTRIES, ENTRIES_BEFORE, ALL_ENTRIES = 3, 4, 5
FIRST_ROW, FIRST_COLUMN, HEIGHT, WIDTH, CHANNELS, PADS, WINDOW = range(2, 9)
# The slots PADS and WINDOW hold a byte for each of their fields, as the chip's registers do.
_PADS = ("top", "left", "bottom", "right")
_WINDOW = ("window_y", "window_x", "step_y", "step_x", "dilation_y", "dilation_x")
TOP, LEFT, BOTTOM, RIGHT = range(4)
WINDOW_Y, WINDOW_X, STEP_Y, STEP_X, DILATION_Y, DILATION_X = range(6)
FIELD_SHIFTS = {name: 8 * byte for names in (_PADS, _WINDOW) for byte, name in enumerate(names)}
NAMED_FIELDS = 17
"""The most fields that an instruction has."""
FIELD_SLOTS = {
    **dict.fromkeys(("rows", "m", "repeats", "id", "chip"), ROWS),
    **dict.fromkeys(("columns", "n", "lanes", "bytes", "blocks", "mode", "pause"), COLUMNS),
    **dict.fromkeys(("k", "count", "vector", "useful_bytes", "raises"), COUNT),
    **dict.fromkeys(("dst_stride", "dst_repeat", "pitch"), DST_STRIDE),
    **dict.fromkeys(("src_stride", "a_repeat", "stride"), SRC_STRIDE),
    **dict.fromkeys(("b_repeat", "transpose", "init", "relu", "value", "spill"), SWITCH),
    **dict.fromkeys(("atomic", "rounding"), SWITCH),
    **dict.fromkeys(("dst_block", "bypass", "useful_m", "with_index"), DST_BLOCK),
    "a_block": A_BLOCK,
    "entries": ENTRIES,
    "entries_before": ENTRIES_BEFORE,
    "all_entries": ALL_ENTRIES,
    "first_row": FIRST_ROW,
    "first_column": FIRST_COLUMN,
    "height": HEIGHT,
    "width": WIDTH,
    "channels": CHANNELS,
    **dict.fromkeys(_PADS, PADS),
    **dict.fromkeys(_WINDOW, WINDOW),
    **dict.fromkeys(("b_block", "bits", "pad"), B_BLOCK),
}
UNSET = -1
OPERANDS = 4
SCALAR_RUN, CODE_WAIT = -1, -2
"""In a recording, the sites of a stretch of scalar code and of a wait for the ICache."""
CHIP_IDS = 1024

# Why the sequencer returned.
RUNNING, FINISHED, PAUSED, STUCK, FAULTED, AHEAD = range(6)
"""A chip is AHEAD if it cannot go on until the others have caught up."""

# Faults.
NO_FAULT, FIELD_RANGE, OUT_OF_RANGE, MISALIGNED, READ_ONLY, OVERLAP, WIDE_GAP = range(7)
BAD_INDEX, BAD_STEP, DIVISION_BY_ZERO, TOO_MANY_BLOCKS, COUNTER_OVERFLOW, TWO_CHIPS = range(7, 13)
RACE, SET_TWICE, UNDEFINED_SCALAR, NOTIFIED_TWICE, STALE_CACHE = range(13, 18)
UNCERTAIN_COUNT, EARLY_RESET, BAD_OFFSET = range(18, 21)

# What the shadow of a byte says. Where two marks meet in one result, the larger one wins.
DEFINED, FLOAT_OVERFLOW, INTEGER_OVERFLOW = range(3)
FIRST_READER, UNKNOWN_READER, NEVER_WRITTEN = 3, 254, 255
"""Marks from FIRST_READER on name the instruction that first read the byte unwritten."""
POISON = 0xFF
"""NaN in every float type."""
