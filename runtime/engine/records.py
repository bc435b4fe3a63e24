"""The engine's data. Times are cycles; host addresses are addresses of this process."""

from typing import Any, NamedTuple

from .codes import (
    ELEMENTS,
    FIELDS,
    FLAG_IDS,
    MEMORIES,
    NAMED_FIELDS,
    OPERANDS,
    PENDING_SETS,
    PIPES,
    ROUNDS,
    ROUTES,
    UNITS,
)
from .jit import Record, array

ICACHE_LINES = 256
PRELOAD_QUEUE = 8
MAX_REQUESTS_IN_FLIGHT = 1024


class Step(Record):
    """One operation of the scalar unit. Its operands are register numbers, or a jump's target."""

    operation: int
    result: int
    a: int
    b: int
    c: int
    site: int
    code_line: int
    """Which ICache line holds it, counted from the start of all code."""
    cycles: float


class Site(Record):
    """An instruction of the program text, with a register for everything that may vary."""

    opcode: int
    pipe: int
    other_pipe: int
    element: int
    result_element: int
    scalar: float
    has_scalar: int
    has_bits: int
    """Whether the field `bits` or `pad` is given."""
    is_lenient: int
    """For a flag of a kernel with `lenient_flags`."""
    may_wrap: int
    """In a kernel with `wrapping_integers`."""
    per_block: int
    writes_line: int
    """For a store through the data cache."""
    is_cached: int
    """For a load through the data cache."""
    atomic: int
    first_line: int
    code_lines: int
    copies: int
    """For a call or a preload: where the sub-kernel's code lies."""
    first_block: int
    """For a call or a preload: the register with the first block that takes part."""
    operands: int
    memory: list[int] = array(OPERANDS)
    base: list[int] = array(OPERANDS)
    offset: list[int] = array(OPERANDS)
    buffer_bytes: list[int] = array(OPERANDS)
    field_count: int
    slot: list[int] = array(NAMED_FIELDS)
    shift: list[int] = array(NAMED_FIELDS)
    """For a field that shares its slot, the bits below it."""
    register: list[int] = array(NAMED_FIELDS)
    low: list[int] = array(NAMED_FIELDS)
    high: list[int] = array(NAMED_FIELDS)


class Span(Record):
    """The bytes that one operand covers: `rows` rows, `stride` apart, of which the last may be
    shorter. Within a row, blocks of 32 bytes are `block_step` apart."""

    memory: int
    buffer: int
    """In global memory. On the chip, the core whose memory it is."""
    address: int
    rows: int
    stride: int
    size: int
    last_size: int
    block_step: int


class Instruction(Record):
    """One execution of a site. The first span is written and the others are read."""

    site: int
    core: int
    task: int
    program: int
    issued: float
    started: float
    entry: int
    """In a recording: the entry that issued it and, once it has retired, its own."""
    fields: list[int] = array(FIELDS)
    spans: list[Span] = array(OPERANDS)


class Occupancy(Record):
    """An instruction held its pipe from `start` to `end`, and its result was there at `done`.

    It is the pipe's oldest unfinished instruction from `busy_from` until `done`. Those stretches
    do not overlap, and add up to the pipe's busy time.

    A set or a wait holds no pipe. It starts when it fires or is passed, and `end` is when the
    instruction after it can start.

    Entries have ids, which `recording.py` describes. From `since` on, nothing but the entry itself
    held it up. Until then its `cause` did.
    """

    core: int
    pipe: int
    site: int
    task: int
    link: int
    """What a set shares with its waits. For a transfer over a link, the other chip plus 1."""
    cause: int
    reached: float
    """When its pipe came to it."""
    since: float
    start: float
    end: float
    done: float
    busy_from: float


class Buffer(Record):
    """A range of global memory. Without a host address it has no values."""

    address: int
    size: int
    host: int
    shadow: int
    writable: int
    first_chip: int
    part_bytes: int
    """For a window: so many bytes lie on each chip from the first on. For others it is 0."""


class Pipe(Record):
    """A queue. Instructions are counted from 0: `head` runs next, `tail` is issued next."""

    head: int
    published: int
    tail: int
    free_at: float
    done_at: float
    last_started: float
    trails_until: float
    """The next instruction follows another block by block, and cannot end before this."""
    awaits_memory: int
    row: int
    row_offset: int
    last_entry: int
    slowest_entry: int
    """The one whose result comes at `done_at`."""
    reached: float
    cause: int
    since: float
    """These three are for the entry of the instruction at the head."""


class Route(Record):
    """What a request costs on one of the ways between a core and global memory."""

    byte_cycles: float
    request_cycles: float
    """The port takes at least this long for a request."""
    min_transfer_cycles: float
    latency_cycles: float
    miss_cycles: float
    """The further latency if it misses L2."""
    requests_in_flight: int
    carries_data: int
    """Whether a kernel uses the bytes, unlike those of code or of a prefetch."""


class Port(Record):
    """Sends the requests of one pipe, or of the ICache."""

    core: int
    free_at: float
    answered_at: float
    """When the last answer to any of its requests comes."""
    open_page: int
    """The DRAM page of its last read from HBM, plus 1."""
    oldest: int
    answers: list[float] = array(MAX_REQUESTS_IN_FLIGHT)
    """A ring, which starts at `oldest`, with the time of the answer to each request in flight."""


class Load(Record):
    level: float
    time: float


class Sweep(Record):
    """The cycles of a vector instruction whose operands have this hash."""

    key: int
    cycles: int


class Preload(Record):
    line: int
    end: int
    time: float


class Core(Record):
    unit: int
    index: int
    """Among the cores of its kind."""
    active: int
    finished: int
    is_ready: int
    pc: int
    return_pc: int
    time: float
    task: int
    block_id: int
    block_count: int
    sub_block_id: int
    program: int
    """The number of the Triton program that it runs, plus 1. It is 0 outside one."""
    pending_start: int
    pending_stop: int
    """The bytes of its UB that the trace writes, so that their values are not there yet."""
    code_line: int
    fetching: int
    icache_used: int
    icache: list[int] = array(ICACHE_LINES)
    icache_ready: list[float] = array(ICACHE_LINES)
    working_since: float
    """When it entered its sub-kernel, or passed a barrier or a counter inside it."""
    follows_cube: int
    """In a mix sub-kernel, a vector core may enter long before its cube core gives it work."""
    code_offset: int
    """In lines, to the copy of the sub-kernel that it runs."""
    preloads_asked: int
    preloads_done: int
    preloads: list[Preload] = array(PRELOAD_QUEUE)
    l1_load: Load
    """Of the writes into its L1."""
    pipes: list[Pipe] = array(PIPES)
    flag_count: list[int] = array(PIPES * PIPES * FLAG_IDS)
    flag_published: list[int] = array(PIPES * PIPES * FLAG_IDS)
    flag_sets: list[int] = array(PIPES * PIPES * FLAG_IDS)
    flag_time: list[float] = array(PIPES * PIPES * FLAG_IDS * PENDING_SETS)
    flag_trails_until: list[float] = array(PIPES * PIPES * FLAG_IDS * PENDING_SETS)
    flag_site: list[int] = array(PIPES * PIPES * FLAG_IDS)
    flag_entry: list[int] = array(PIPES * PIPES * FLAG_IDS * PENDING_SETS)
    last_entry: int
    """The entry that brought the scalar unit to its `time`."""


class Signals(Record):
    """One core's sets of one cross-core flag in one mode."""

    issued: int
    sent: int
    delivered: int
    site: int
    times: list[float] = array(ROUNDS)
    entries: list[int] = array(ROUNDS)


class Counter(Record):
    """One core's counter for one cross-core flag."""

    raised: int
    lowered: int
    site: int
    times: list[float] = array(ROUNDS)
    tokens: list[int] = array(ROUNDS)
    entries: list[int] = array(ROUNDS)
    sent: list[float] = array(ROUNDS)
    """The entry of the last sender's set, and when that fired."""


class Word(Record):
    """An event."""

    is_set: int
    site: int
    time: float
    entry: int


class Tally(Record):
    """A counter in global memory, with its latest raise."""

    value: int
    site: int
    core: int
    entry: int
    time: float


class Mailbox(Record):
    """One core's counter for one other chip, with its latest raise."""

    raised: int
    taken: int
    site: int
    arrivals: list[float] = array(PENDING_SETS)
    entries: list[int] = array(PENDING_SETS)
    sent: list[float] = array(PENDING_SETS)


class Task(Record):
    """One run of a kernel, launched or called."""

    start: float
    end: float
    instructions: int
    gm_bytes: int
    hbm_bytes: int
    link_bytes: int
    gm_lines: int
    """In a recording: the lines that its transfers to and from global memory touch."""
    aligned_lines: int
    """As many as they would touch if each row started on a line."""
    hbm_cycles: float
    l2_cycles: float
    """The mean over the slices."""
    macs: int
    cube_cycles: float
    """What the cube would need for these MACs with no padding and no head."""
    vector_operations: int
    bank_cycles: float
    """What the vector pipe lost to bank conflicts."""
    icache_misses: int
    sets: int
    barriers: int
    barrier_wait: float
    """At barriers, and in polls of counters."""
    polls: int
    fetch_wait: float
    request_wait: float
    """For how long loads could send nothing, since all their port's requests were in flight."""
    busy: list[float] = array(UNITS * PIPES)
    computes_values: int
    stored_overflow: int
    """The worst mark of an overflow that it stored to a tensor, or DEFINED."""
    compared_overflow: int
    """The same, of one that it compared."""
    grid: list[int] = array(2)
    """The sizes of the first two axes of its Triton grid."""
    first_capture: int
    captures: int


class Capture(Record):
    """Host memory that receives a copy of all that one task stores to one buffer."""

    buffer: int
    values: int
    written: int
    """A byte for each byte of `values`, which becomes 1."""


class Violation(Record):
    kind: int
    site: int
    core: int
    other_site: int
    other_core: int
    task: int
    program: int
    other_program: int
    operand: int
    other_writes: int
    memory: int
    buffer: int
    start: int
    stop: int
    limit: int


class Constants(Record):
    """The target, in cycles and bytes per cycle."""

    cube_cores: int
    vector_cores_per_cube: int
    combined_core: int
    queue_depth: int
    ub_latency_cycles: float
    cached_load_cycles: float
    flag_latency_cycles: float
    routes: list[Route] = array(ROUTES)
    l1_write_bytes_per_cycle: float
    l1_to_l0a_bytes_per_cycle: float
    l1_to_l0b_bytes_per_cycle: float
    l1_to_bias_bytes_per_cycle: float
    l0c_to_ub_bytes_per_cycle: float
    ub_to_l1_bytes_per_cycle: float
    l1_latency_cycles: float
    macs_per_cycle: list[float] = array(ELEMENTS)
    head_cycles: float
    tail_cycles: float
    repeat_cycles: float
    f32_transcendental_repeat_cycles: float
    f16_transcendental_repeat_cycles: float
    divide_repeat_cycles: float
    reduce_repeat_cycles: float
    gather_elements_per_cycle: float
    latency_cycles: float
    transcendental_latency_cycles: float
    reduce_latency_cycles: float
    write_delay_cycles: int
    bank_groups: int
    bank_span_bytes: int
    hbm_read_byte_cycles: float
    hbm_write_byte_cycles: float
    hbm_page_cycles: float
    hbm_page_lines: int
    hbm_latency_growth: float
    l2_latency_growth: float
    load_window_cycles: float
    slice_byte_cycles: float
    l2_slices: int
    same_line_cycles: float
    same_miss_cycles: float
    l2_ways: int
    l2_sets: int
    icache_lines: list[int] = array(2)
    line_bytes: int
    cross_core_latency_cycles: float
    all_core_signal_cycles: float
    event_latency_cycles: float
    package_chips: int
    server_chips: int
    pair_byte_cycles: float
    port_byte_cycles: float
    package_byte_cycles: float
    link_latency_cycles: float
    package_latency_cycles: float
    far_latency_cycles: float
    peer_requests_in_flight: int
    raise_cycles: float
    memory_start: list[int] = array(MEMORIES)
    """Where each on-chip memory starts in a core's bytes."""
    core_bytes: int


class Progress(Record):
    """What the sequencer must remember between calls."""

    ready: int
    events: int
    traced: int
    keeps_trace: int
    recorded: int
    keeps_recording: int
    handed_over: int
    """How many entries came before those that are in the recording now."""
    steps: int
    pause_at_step: int
    launch_unit: int
    launch_blocks: int
    launch_task: int
    scratch_buffer: int
    chip: int
    """The host address of the cores' memories, or 0 if the run computes no values."""
    code_address: int
    counter_address: int
    read_only_line: int
    """The first line of the inputs and weights."""
    compulsory_lines: int
    hbm_free_at: float
    hbm_load: Load
    l2_load: Load
    fault: Violation
    chip_number: int
    has_peers: int
    stands_for_all: int
    """Whether the other chips are not simulated, but taken to do as this one does."""
    horizon: float
    """Until then, all that the other chips send is known."""
    peer_raises: int
    is_blocked: int
    """When it is AHEAD: whether only a further raise from another chip lets it go on."""


class Event(Record):
    time: float
    core: int
    pipe: int


class Request(Record):
    """The last request for a line."""

    line: int
    core: int
    served_at: float
    arrives_at: float
    """From HBM, if this request or an earlier one missed."""


class Machine(NamedTuple):
    """Everything that the sequencer reads and writes. One-element arrays stand for records."""

    constants: Any
    progress: Any
    code: Any
    sites: Any
    buffers: Any
    tasks: Any
    cores: Any
    registers: Any
    queues: Any
    signals: Any
    counters: Any
    words: Any
    tallies: Any
    expected: Any
    """For each core and each counter, the raises that a wait asks for."""
    mailboxes: Any
    """For each chip, core and other chip. All the chips share this and the next two."""
    paths: Any
    """From each chip to each other, when the way is free."""
    link_ports: Any
    """For each direction and chip, when its port is free."""
    link_bytes: Any
    """For each direction and other chip, what this one's cores have moved."""
    ready: Any
    events: Any
    ports: Any
    """For each core, one for each pipe and one for the ICache."""
    data_caches: Any
    l2: Any
    slices: Any
    """When each slice of L2 is free."""
    requests: Any
    sweeps: Any
    lines_read: Any
    work: Any
    trace: Any
    recording: Any
    """As long as the trace."""
