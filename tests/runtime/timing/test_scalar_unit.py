"""Scalar code, its data cache and the ICache, on the chip of conftest.py."""

import pytest

PRICES = {
    "scalar__operation_cycles": 1,
    "scalar__dependent_operation_cycles": 3,
    "scalar__divide_cycles": 20,
}
OPERANDS = "%a = aicore.block_id\n%b = aicore.block_count\n%unused = aicore.sub_block_id\n"
"""They take 3 cycles, and the next operation does not depend on the last."""
LONG_CODE = "aicore.vdup f32 %ub lanes=1\n" * 64
"""Each takes 24 bytes with its address and its mask, so with its end it spans four lines of 512."""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%p = arith.addi %a, %b : index\n%q = arith.muli %a, %b : index", 1 + 1),
        ("%p = arith.addi %a, %b : index\n%q = arith.muli %p, %b : index", 1 + 3),
        ("%p = arith.divsi %a, %b : index", 20),
        ("%p = arith.divsi %a, %b : index\n%q = arith.remsi %a, %b : index", 20 + 2 * 3),
        ("%p = arith.divsi %a, %c512 : index", 1),
        ("%p = arith.divsi %a, %c10 : index", 3 * 3),
    ],
    ids=["independent", "dependent", "division", "with remainder", "shift", "by a constant"],
)
def test_scalar_prices(cycles, body, expected):
    assert cycles(OPERANDS + body, **PRICES) == 3 + expected


def test_a_loop_branches_twice_in_each_trip_and_once_to_leave(cycles):
    assert cycles("scf.for %i = %c0 to %c10 step %c1 {}", scalar__branch_cycles=5) == 21 * 5


def test_a_trip_from_the_vector_unit_and_back_pays_for_both_flags(cycles):
    body = """aicore.set_flag v -> s id 0
        aicore.wait_flag v -> s id 0
        %sum = aicore.scalar_load i32 %ub[0]
        aicore.set_flag s -> v id 0
        aicore.wait_flag s -> v id 0"""
    assert cycles(body, scalar__flag_latency_cycles=10, scalar__ub_latency_cycles=4) == 10 + 4 + 10


@pytest.mark.parametrize(
    ("offsets", "keyword", "misses"),
    [
        ((0, 8, 56), "", 3),
        ((0, 8, 56), "cached", 1),
        ((0, 64, 0), "cached", 2),
        ((0, 1024, 0), "cached", 3),
    ],
    ids=["bypassing", "one line", "two lines", "two lines with one place"],
)
@pytest.mark.parametrize("launches", [1, 2])
def test_the_data_cache_keeps_lines_within_a_launch(cycles, offsets, keyword, misses, launches):
    body = "".join(
        f"%v{number} = aicore.scalar_load i32 %x[{offset}] {keyword}\n"
        for number, offset in enumerate(offsets)
    )
    cache = {
        "scalar__load_latency_ns": 90,
        "scalar__cached_load_cycles": 7,
        "scalar__cache_bytes": 1024,
    }
    assert cycles(body, launches=launches, **cache) == launches * (misses * 90 + (3 - misses) * 7)


@pytest.mark.parametrize(("lines", "misses"), [(4, 3), (2, 10 * 4)])
def test_a_loop_larger_than_the_icache_misses_on_every_trip(simulate, lines, misses):
    """The launch brings the first line, and leaving the loop needs that line once more."""
    body = "scf.for %i = %c0 to %c10 step %c1 {\n" + LONG_CODE + "}"
    report = simulate(body, icache__line_bytes=512, icache__vector_bytes=512 * lines)
    assert report.icache_misses == misses


def test_the_icache_keeps_a_repeated_kernel(simulate):
    assert simulate(LONG_CODE, icache__line_bytes=512).icache_misses == 3
    assert simulate(LONG_CODE, icache__line_bytes=512, launches=5).icache_misses == 3
    assert simulate(LONG_CODE, icache__line_bytes=512, cache="warm").icache_misses == 0


def test_cold_code_waits_for_each_request_in_turn(cycles):
    """It has a second line of 1024 bytes, which is two requests. An ICache of one line loses it."""
    chip = {
        "icache__line_bytes": 1024,
        "icache__vector_bytes": 1024,
        "icache__requests_in_flight": 1,
        "scalar__load_latency_ns": 100,
        "bandwidth__hbm_latency_ns": 200,
    }
    assert cycles(LONG_CODE, **chip) == 2 * (100 + 200)
    assert cycles(LONG_CODE, cache="warm", **chip) == 2 * 100


def test_a_computed_field_takes_more_code_than_a_constant_one(simulate):
    def code_bytes(lanes):
        return simulate(f"%n = aicore.block_count\naicore.vdup f32 %ub lanes={lanes}").code_bytes

    assert code_bytes("%n") == code_bytes("1") + 2 * 4
