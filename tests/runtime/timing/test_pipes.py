"""Pipes, banks, launches and barriers, on the chip of conftest.py."""

import pytest

LOAD = "aicore.copy %ub, %x bytes=1024\n"


def test_latency_overlaps_and_occupancy_does_not(cycles):
    path = {"transfer__gm_to_ub_bytes_per_cycle": 128, "transfer__gm_to_ub_latency_ns": 200}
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
            transfer__gm_to_ub_latency_ns=1000,
            scalar__queue_depth=depth,
        )
        == expected
    )


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ("%ub[131072], %ub, %ub[32768] count=6400", 2 * 100),
        ("%ub[131072], %ub, %ub[33024] count=6400", 100),
        ("%ub[32800], %ub, %ub[65792] count=6400", 15 + 2 * 85),
        ("%ub[32800], %ub, %ub[65792] count=960", 15),
        ("%ub, %ub, %ub[65792] count=6400", 100),
        ("%ub[131072], %ub, %ub repeats=100 a_block=16 a_repeat=1 b_block=16 b_repeat=1", 8 * 100),
        ("%ub[131072], %ub, %ub[33024] repeats=100 dst_block=16 dst_repeat=1", 8 * 100),
    ],
    ids=[
        "two reads in a group",
        "staggered",
        "read and write in a bank",
        "all read before the first write",
        "in place",
        "reads in one group",
        "writes in one group",
    ],
)
def test_bank_conflicts(cycles, operands, expected):
    """The first write comes 15 cycles after the first read. In place, it then meets the reads of a
    repeat in the other eight groups."""
    assert cycles(f"aicore.vadd f32 {operands}", vector__repeat_cycles=1) == expected


@pytest.mark.parametrize(
    ("src_stride", "dst_stride", "per_tile"), [(544, 544, 2), (512, 544, 16), (544, 640, 4)]
)
def test_a_transpose_needs_its_rows_in_different_bank_groups(
    cycles, src_stride, dst_stride, per_tile
):
    body = (
        "aicore.vtranspose f16 %ub[65536], %ub rows=16 columns=64 "
        f"dst_stride={dst_stride} src_stride={src_stride}"
    )
    assert cycles(body, vector__repeat_cycles=1) == 4 * per_tile


def test_a_transpose_sets_up_its_address_lists(cycles):
    body = "aicore.vtranspose f16 %ub[65536], %ub rows=16 columns=16 dst_stride=32 src_stride=32"
    assert cycles(body, scalar__operation_cycles=1) == 2 * 16 + 4


def test_a_load_into_l1_slows_the_moves_out_of_it(cycles):
    """The load takes 256 of L1's last 1000 cycles, so the move gets the other 74.4%."""
    move = "aicore.load_fractals f16 %a, %l1[32768] rows=128 columns=128 pitch=128"
    load = """aicore.copy %l1, %x bytes=32768
        aicore.set_flag mte2 -> mte1 id 0
        aicore.wait_flag mte2 -> mte1 id 0
    """
    l1 = {"transfer__l1_to_l0a_bytes_per_cycle": 256, "transfer__l1_write_bytes_per_cycle": 128}
    assert cycles(move, unit="cube", **l1) == 128
    assert cycles(load + move, unit="cube", **l1) == round(128 / 0.744)


def test_a_pipe_is_busy_until_its_result_is_there(simulate):
    """Two loads overlap for their 100 ns, and then the vector pipe works for 100."""
    body = (
        LOAD * 2
        + """aicore.set_flag mte2 -> v id 0
        aicore.wait_flag mte2 -> v id 0
        aicore.vdup f32 %ub count=5120"""
    )
    report = simulate(
        body, transfer__gm_to_ub_latency_ns=100, vector__repeat_cycles=1, vector__latency_cycles=20
    )
    assert (report.pipes["mte2"], report.pipes["v"]) == pytest.approx((0.5, 0.5), abs=0.001)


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
