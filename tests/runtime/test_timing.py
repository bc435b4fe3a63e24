"""Each timing mechanism, on a chip with round numbers, where the answer can be worked out on paper.

The clock is 1000 MHz, so a cycle is a nanosecond and a GB/s is a byte per cycle. Whatever a test
does not set is free.
"""

import pytest

from sfumato.targets.loader import KEY_TYPES

FAST = 10**9
FREE = {
    **{key: 0 for key in KEY_TYPES if key.endswith(("_cycles", "_us"))},
    **{key: FAST for key in KEY_TYPES if key.endswith(("bytes_per_cycle", "_per_s"))},
    "chip.clock_mhz": 1000,
    "memory.l2_usable_share": 1,
    "icache.line_bytes": 65536,
}
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 10, 512, 65536))
BUFFERS = {
    "vector": "%ub = aicore.buffer ub 196608 at 0\n",
    "cube": "%l1 = aicore.buffer l1 65536 at 0\n%a = aicore.buffer l0a 65536 at 0\n"
    "%b = aicore.buffer l0b 65536 at 0\n%c = aicore.buffer l0c 65536 at 0\n",
    "mix": "",
}
OWN = "%id = aicore.block_id\n%own = arith.muli %id, %c65536 : index\n"
LOAD = "aicore.copy %ub, %x bytes=1024\n"


@pytest.fixture
def simulate(from_text, target_with):
    def report(body, blocks=1, unit="vector", cache="cold", **constants):
        text = f"""aicore.kernel {unit} @k(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {{
            {CONSTANTS}{BUFFERS[unit]}{body}
        }}
        func.func @main(%x: !model.tensor<u8[4194304]>) {{
          %y = model.alloc : u8[4194304]
          aicore.launch @k(%x, %y) blocks {blocks}
          func.return
        }}"""
        free = {key.replace(".", "__"): value for key, value in FREE.items()}
        return from_text(text, target=target_with(**{**free, **constants})).time(cache=cache)

    return report


@pytest.fixture
def cycles(simulate):
    return lambda *arguments, **constants: round(simulate(*arguments, **constants).time_us * 1000)


def test_latency_overlaps_and_occupancy_does_not(cycles):
    path = {"transfer__gm_to_ub_bytes_per_cycle": 128, "transfer__gm_to_ub_latency_cycles": 200}
    assert cycles(LOAD * 10, **path) == 10 * 8 + 200
    assert cycles((LOAD + "aicore.pipe_barrier mte2\n") * 10, **path) == 10 * (8 + 200)


@pytest.mark.parametrize(("depth", "expected"), [(32, 1000), (4, 500 + 1000)])
def test_a_full_queue_stalls_issue_to_other_pipes(cycles, depth, expected):
    """Ten vector instructions of 100 cycles, then a load of 1000. The tenth enters a queue of 4
    when the sixth starts."""
    body = "aicore.vdup f32 %ub count=6400\n" * 10 + LOAD
    assert (
        cycles(
            body,
            vector__repeat_cycles=1,
            transfer__gm_to_ub_latency_cycles=1000,
            scalar__queue_depth=depth,
        )
        == expected
    )


@pytest.mark.parametrize(("blocks", "expected"), [(1, 512), (2, 512), (8, 2048)])
def test_cores_share_hbm(cycles, blocks, expected):
    """Each reads 64 KiB through a port of 128 bytes a cycle, and HBM gives 256."""
    body = OWN + "aicore.copy %ub, %x[%own] bytes=65536"
    measured = cycles(
        body, blocks, bandwidth__hbm_read_gb_per_s=256, transfer__gm_to_ub_bytes_per_cycle=128
    )
    assert measured == pytest.approx(expected, abs=32)


def test_cores_share_l2_when_it_is_warm(cycles):
    body = OWN + "aicore.copy %ub, %x[%own] bytes=65536"
    rates = {"bandwidth__hbm_read_gb_per_s": 256, "bandwidth__l2_gb_per_s": 1024}
    assert cycles(body, 8, cache="warm", **rates) == 8 * 65536 // 1024
    assert cycles(body, 8, cache="cold", **rates) == 8 * 65536 // 256


def test_a_miss_is_later_and_slower(cycles):
    miss = {"bandwidth__hbm_latency_cycles": 150, "transfer__miss_bytes_per_cycle": 32}
    assert cycles(LOAD, **miss) == 1024 // 32 + 150
    assert cycles(LOAD, cache="warm", **miss) == 0


@pytest.mark.parametrize(
    ("size", "bypass", "fetches"), [(65536, 0, 1), (131072, 0, 2), (65536, 1, 2)]
)
def test_l2_keeps_only_what_fits_and_does_not_bypass(simulate, size, bypass, fetches):
    body = f"aicore.copy %ub, %x bytes={size} bypass={bypass}\n" * 2
    assert simulate(body, memory__l2_bytes=65536, memory__l2_ways=128).hbm_bytes == fetches * size


def test_dirty_lines_reach_hbm_when_they_are_evicted(simulate):
    small = {"memory__l2_bytes": 65536, "memory__l2_ways": 128, "bandwidth__hbm_write_gb_per_s": 64}
    assert simulate("aicore.copy %y, %ub bytes=65536", **small).hbm_bytes == 0
    report = simulate("aicore.copy %y, %ub bytes=98304", **small)
    assert (report.hbm_bytes, round(report.time_us * 1000)) == (32768, 32768 // 64)
    assert simulate("aicore.copy %y, %ub bytes=1024 bypass=1", **small).hbm_bytes == 1024


@pytest.mark.parametrize(
    ("offset", "size", "per_row"), [(0, 512, 4), (32, 512, 4 + 2), (0, 32, 2), (256, 512, 2 + 2)]
)
def test_requests_are_whole_sectors_within_a_line(cycles, offset, size, per_row):
    """A sector takes a cycle, and a request at least two."""
    body = f"aicore.copy %ub, %x[{offset}] rows=100 bytes={size} dst_stride=512 src_stride=2048"
    assert (
        cycles(body, transfer__gm_to_ub_bytes_per_cycle=128, transfer__request_cycles=2)
        == 100 * per_row
    )


def test_requests_for_one_line_queue(cycles):
    assert cycles("aicore.copy %ub, %x bytes=512", 48, bandwidth__same_line_cycles=10) == 47 * 10
    assert (
        cycles(OWN + "aicore.copy %ub, %x[%own] bytes=512", 48, bandwidth__same_line_cycles=10) == 0
    )


@pytest.mark.parametrize(
    ("operands", "per_repeat"),
    [
        ("%ub[131072], %ub, %ub[32768] count=6400", 2),
        ("%ub[131072], %ub, %ub[33024] count=6400", 1),
        ("%ub[32768], %ub, %ub[65792] count=6400", 2),
        ("%ub, %ub, %ub[33024] count=6400", 1),
        ("%ub[131072], %ub, %ub repeats=100 a_block=16 a_repeat=1 b_block=16 b_repeat=1", 8),
    ],
    ids=["two reads in a group", "staggered", "read and write in a bank", "in place", "one group"],
)
def test_bank_conflicts(cycles, operands, per_repeat):
    assert cycles(f"aicore.vadd f32 {operands}", vector__repeat_cycles=1) == 100 * per_repeat


@pytest.mark.parametrize(
    ("element", "k_per_cycle"), [("f16", 16), ("bf16", 16), ("f32", 4), ("i8", 32)]
)
def test_the_cube_pays_for_padding(cycles, element, k_per_cycle):
    body = f"aicore.mmad {element} %c, %a, %b m=17 n=33 k=63 init=1"
    assert cycles(body, unit="cube", cube__head_cycles=6) == 2 * 3 * 64 // k_per_cycle + 6


@pytest.mark.parametrize(("flag", "expected"), [("", 256 + 128), ("per_block", 256)])
def test_the_fixpipe_can_follow_the_cube_block_by_block(cycles, flag, expected):
    body = f"""aicore.mmad f16 %c, %a, %b m=64 n=64 k=256 init=1
        aicore.set_flag m -> fix id 0 {flag}
        aicore.wait_flag m -> fix id 0
        aicore.fixpipe f32 to f32 %y, %c rows=64 columns=64 stride=64 pitch=64"""
    assert cycles(body, unit="cube", transfer__l0c_to_gm_bytes_per_cycle=128) == expected


@pytest.mark.parametrize(
    ("unit", "blocks", "expected"), [("vector", 1, 1100), ("vector", 48, 5800), ("mix", 24, 7800)]
)
def test_a_launch_costs_more_on_more_cores(cycles, unit, blocks, expected):
    costs = {
        "launch__base_us": 1,
        "launch__per_core_us": 0.1,
        "launch__mix_base_us": 3,
        "launch__mix_per_block_us": 0.2,
    }
    assert cycles("", blocks, unit, **costs) == expected


def test_a_barrier_takes_each_core_in_turn(cycles):
    body = "aicore.set_cross_flag mte3 mode 0 id 0\naicore.wait_cross_flag id 0"
    assert (
        cycles(body, 48, sync__cross_core_latency_us=0.3, sync__all_core_signal_us=0.05)
        == 300 + 48 * 50
    )


@pytest.mark.parametrize(("lines", "misses"), [(4, 2), (2, 10 * 3 - 1)])
def test_a_loop_larger_than_the_icache_misses_on_every_trip(simulate, lines, misses):
    """64 instructions of 20 bytes span three lines of 512, of which the launch brings the first."""
    body = "scf.for %i = %c0 to %c10 step %c1 {\n" + "aicore.vdup f32 %ub lanes=1\n" * 64 + "}"
    report = simulate(body, icache__line_bytes=512, icache__vector_bytes=512 * lines)
    # Leaving the loop tests its condition on the first line, and ends on the last.
    assert report.icache_misses == misses + (lines == 2)
