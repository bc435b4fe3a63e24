"""Raises, polls and resets, on the chip of conftest.py."""

import pytest

RAISE = "aicore.raise_counter id 1\n"
RESET = "aicore.reset_counter id 1\n"
IS_FIRST = "%id = aicore.block_id\n%first = arith.cmpi eq, %id, %c0 : index\n"


def gathered(blocks, delay="", pause=0):
    """Every core raises, the others after a delay. The first waits for all, and resets."""
    return f"""{IS_FIRST} scf.if %first {{}} else {{ {delay} }}
        {RAISE} aicore.expect_counter id 1 raises {blocks}
        scf.if %first {{ aicore.wait_counter id 1 pause {pause} {RESET} }}"""


def test_a_raise_takes_two_trips_to_l2_and_a_poll_or_reset_one(cycles):
    assert cycles(RAISE + RESET, scalar__load_latency_ns=100) == 200 + 100
    assert cycles(gathered(1), scalar__load_latency_ns=100) == 200 + 100 + 100


def test_a_wait_for_no_raises_polls_nothing(cycles):
    assert cycles("aicore.wait_counter id 1", scalar__load_latency_ns=100) == 0


def test_raises_queue_for_the_counters_line(cycles):
    prices = {"scalar__load_latency_ns": 1, "bandwidth__same_line_ns": 10}
    few, many = (cycles(gathered(blocks), blocks, **prices) for blocks in (2, 12))
    assert many - few == 10 * 2 * 10


@pytest.mark.parametrize(("pause", "last_poll"), [(0, 1200), (250, 1250)])
def test_a_core_sees_the_count_at_its_next_poll(cycles, pause, last_poll):
    # The second core's raise reaches L2 at 1050 + 100. The first polls from 200 on.
    delay = "%late = aicore.scalar_load i32 %ub[0]"
    body = gathered(2, delay, pause)
    total = cycles(body, 2, scalar__load_latency_ns=100, scalar__ub_latency_cycles=1050)
    assert total == last_poll + 100 + 100
