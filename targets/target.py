"""A chip's constants, section by section as its TOML file has them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..errors import InputError


@dataclass(frozen=True)
class Chip:
    cube_cores: int
    vector_cores_per_cube: int
    clock_mhz: float


@dataclass(frozen=True)
class Features:
    combined_core: bool
    """The cube and the vector unit share one core, which has no fixpipe and no cross-core flags."""
    direct_paths: bool
    """L0C to UB, and UB to L1."""
    pipe_flags: bool
    """A cross-core wait may block one pipe alone, and a flag may go to one vector core."""
    bf16_arithmetic: bool
    scales_float_sums: bool
    """The fixpipe can multiply sums of f32 by a number."""
    one_row_mmad: bool
    """An mmad with m = 1 can read its left operand as fractals, as it does for any other m."""
    matrix_loads: bool
    """One instruction loads a matrix of any type and orientation from L1 into L0."""
    unaligned_copies: bool
    """A copy between UB and global memory may move and skip any number of bytes."""
    extremes_without_index: bool
    """`vcmax` and `vcmin` can store a value without its index."""


@dataclass(frozen=True)
class Memories:
    ub_bytes: int
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    bias_bytes: int
    l2_bytes: int
    gm_bytes: int
    l2_usable_share: float
    l2_ways: int
    l2_slices: int
    hbm_page_bytes: int


@dataclass(frozen=True)
class Bandwidth:
    hbm_read_gb_per_s: float
    hbm_write_gb_per_s: float
    l2_gb_per_s: float
    hbm_page_opening_share: float
    """Of the time that HBM takes to read a whole page."""
    hbm_latency_ns: float
    hbm_latency_growth: float
    l2_latency_growth: float
    """A latency is 1 + growth * load**2 times that on an idle chip."""
    same_line_ns: float
    same_miss_ns: float


@dataclass(frozen=True)
class Transfer:
    gm_to_ub_bytes_per_cycle: float
    gm_to_ub_latency_ns: float
    ub_to_gm_bytes_per_cycle: float
    ub_to_gm_latency_ns: float
    gm_to_l1_bytes_per_cycle: float
    gm_to_l1_latency_ns: float
    nd2nz_bytes_per_cycle: float
    nd2nz_latency_ns: float
    l0c_to_gm_bytes_per_cycle: float
    l0c_to_gm_latency_ns: float
    l1_to_l0a_bytes_per_cycle: float
    l1_to_l0b_bytes_per_cycle: float
    l1_to_bias_bytes_per_cycle: float
    l0c_to_ub_bytes_per_cycle: float
    ub_to_l1_bytes_per_cycle: float
    l1_write_bytes_per_cycle: float
    l1_latency_cycles: float
    request_cycles: float
    vector_requests_in_flight: int
    cube_requests_in_flight: int
    min_gm_cycles: float


@dataclass(frozen=True)
class Cube:
    f16_macs_per_cycle: int
    bf16_macs_per_cycle: int
    f32_macs_per_cycle: int
    i8_macs_per_cycle: int
    f8_macs_per_cycle: int
    head_cycles: float
    tail_cycles: float

    def macs_per_cycle(self, element: str) -> int:
        """0 for a type that it cannot multiply."""
        return getattr(self, f"{element}_macs_per_cycle", 0)


@dataclass(frozen=True)
class Vector:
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


@dataclass(frozen=True)
class Scalar:
    operation_cycles: float
    dependent_operation_cycles: float
    divide_cycles: float
    branch_cycles: float
    issue_cycles: float
    sync_issue_cycles: float
    load_latency_ns: float
    ub_latency_cycles: float
    cached_load_cycles: float
    cache_bytes: int
    flag_latency_cycles: float
    queue_depth: int


@dataclass(frozen=True)
class ICache:
    cube_bytes: int
    vector_bytes: int
    line_bytes: int
    fill_bytes_per_cycle: float
    requests_in_flight: int
    scalar_code_bytes: int
    instruction_code_bytes: int


@dataclass(frozen=True)
class Sync:
    flag_ids: int
    flag_pool: Literal["pair", "source"]
    cross_core_latency_us: float
    all_core_signal_us: float


@dataclass(frozen=True)
class Launch:
    base_us: float
    per_core_us: float
    mix_base_us: float
    mix_per_block_us: float
    replay_us: float
    gap_us: float


@dataclass(frozen=True)
class Streams:
    event_latency_us: float
    task_start_us: float
    host_trip_us: float
    sdma_gb_per_s: float
    sdma_requests_in_flight: int


@dataclass(frozen=True)
class Network:
    """The links between chips. Rates are one way, and latencies are a read's round trip."""

    chips: int
    """The most that it joins."""
    package_chips: int
    server_chips: int
    pair_gb_per_s: float
    """From one chip to one other."""
    port_gb_per_s: float
    """From one chip to all others together, and also from all others to one."""
    package_gb_per_s: float
    latency_us: float
    package_latency_us: float
    far_latency_us: float
    """To a chip of another server."""
    requests_in_flight: int
    """Of one core's pipe, to other chips."""
    raise_ns: float


@dataclass(frozen=True)
class Provenance:
    basis: str
    source: str = ""


@dataclass(frozen=True)
class Target:
    name: str
    chip: Chip
    features: Features
    memory: Memories
    bandwidth: Bandwidth
    transfer: Transfer
    cube: Cube
    vector: Vector
    scalar: Scalar
    icache: ICache
    sync: Sync
    launch: Launch
    streams: Streams
    network: Network
    provenance: Mapping[str, Provenance] = field(compare=False, repr=False)
    """By `section.key`."""
    files: tuple[Path, ...] = field(default=(), compare=False, repr=False)
    """The user's file that it was read from, and that file's bases."""

    def capacity_bytes(self, memory: str) -> int:
        return getattr(self.memory, f"{'gm' if memory == 'scratch' else memory}_bytes")

    def max_blocks(self, unit: str) -> int:
        return self.chip.cube_cores * (self.chip.vector_cores_per_cube if unit == "vector" else 1)

    def expect_network_of(self, chips: int) -> None:
        if chips > self.network.chips == 1:
            raise InputError(
                f"no links between chips are modelled for {self.name}, so it cannot have {chips}\n"
                "hint: use a 910B, --target a3, or a target file with more network.chips"
            )
        if chips > self.network.chips:
            raise InputError(
                f"the network of {self.name} joins at most {self.network.chips} chips, "
                f"not {chips}\n"
                f"hint: use --chips {self.network.chips}, --target a3, or a target file with more "
                "network.chips"
            )

    def multiplies(self, element: str) -> bool:
        return self.cube.macs_per_cycle(element) > 0

    def has_type(self, element: str) -> bool:
        """A chip whose cube lacks bf16 or f8 cannot convert them either."""
        return element not in ("bf16", "f8") or self.multiplies(element)

    def bytes_per_cycle(self, gb_per_s: float) -> float:
        return gb_per_s * 1e3 / self.chip.clock_mhz

    def cycles(self, microseconds: float) -> float:
        return microseconds * self.chip.clock_mhz

    def cycles_of_ns(self, nanoseconds: float) -> float:
        return self.cycles(nanoseconds / 1e3)
