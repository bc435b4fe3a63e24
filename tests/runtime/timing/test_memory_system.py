"""Ports, L2 and HBM, on the chip of conftest.py."""

import pytest

OWN = "%id = aicore.block_id\n%own = arith.muli %id, %c65536 : index\n"
LOAD = "aicore.copy %ub, %x bytes=1024\n"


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


def test_a_miss_comes_later(cycles):
    latencies = {"transfer__gm_to_ub_latency_ns": 100, "bandwidth__hbm_latency_ns": 150}
    assert cycles(LOAD, **latencies) == 250
    assert cycles(LOAD, cache="warm", **latencies) == 100


@pytest.mark.parametrize("clock_mhz", [500, 1000, 2000])
@pytest.mark.parametrize(("in_flight", "trips"), [(8, 16), (32, 4), (128, 1)])
def test_the_miss_rate_is_the_requests_in_flight_over_the_latency(
    simulate, clock_mhz, in_flight, trips
):
    """64 KiB are 128 requests. The latency is a time, so the clock makes no difference."""
    report = simulate(
        "aicore.copy %ub, %x bytes=65536",
        chip__clock_mhz=clock_mhz,
        bandwidth__hbm_latency_ns=250,
        transfer__vector_requests_in_flight=in_flight,
    )
    assert report.time_us == pytest.approx(trips * 0.25, rel=1e-3)


def test_short_rows_take_as_many_requests_as_long_ones(cycles):
    body = "aicore.copy %ub, %x rows=128 bytes=128 dst_stride=128 src_stride=2048"
    limits = {"bandwidth__hbm_latency_ns": 250, "transfer__vector_requests_in_flight": 32}
    assert cycles(body, **limits) == 4 * 250


def test_latency_grows_with_the_load_on_hbm(cycles):
    """Each core asks for a line, which holds HBM for 5 ns, and waits for it, 128 times over.

    One core hardly loads HBM. With 20, a trip of t ns makes the load 100 / t, and t is
    5 + 100 * (1 + 4 * (100 / t)**2). That gives 202.
    """
    body = (
        OWN
        + """scf.for %at = %c0 to %c65536 step %c512 {
        %line = arith.addi %own, %at : index
        aicore.copy %ub, %x[%line] bytes=512
        aicore.pipe_barrier mte2
    }"""
    )
    chip = {
        "bandwidth__hbm_read_gb_per_s": 102.4,
        "bandwidth__hbm_latency_ns": 100,
        "bandwidth__hbm_latency_growth": 4,
    }
    assert cycles(body, 1, **chip) / 128 == pytest.approx(105, rel=0.02)
    assert cycles(body, 20, **chip) / 128 == pytest.approx(202, rel=0.03)


@pytest.mark.parametrize(
    ("size", "stride", "per_row"),
    [(1024, 4096, 100), (512, 4096, 20 + 40), (128, 4096, 20 + 10), (128, 256, 20 / 4 + 10)],
)
def test_each_dram_page_is_opened_once_for_a_run(cycles, size, stride, per_row):
    """A whole page of 1 KiB takes 100 ns, of which 20 open it."""
    body = f"aicore.copy %ub, %x rows=64 bytes={size} dst_stride=1024 src_stride={stride} bypass=1"
    hbm = {"bandwidth__hbm_read_gb_per_s": 10.24, "bandwidth__hbm_page_opening_share": 0.2}
    assert cycles(body, **hbm) == 64 * per_row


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


def test_a_slice_of_l2_has_its_share_of_the_bandwidth(cycles):
    """Successive lines go to the slices in turn. One line over and over meets only one."""
    l2 = {"bandwidth__l2_gb_per_s": 512, "memory__l2_slices": 8, "cache": "warm"}
    assert cycles("aicore.copy %ub, %x bytes=32768", **l2) == 64
    assert cycles("aicore.copy %ub, %x rows=64 bytes=512 dst_stride=512 src_stride=0", **l2) == 512


def test_cores_take_turns_at_one_line(cycles):
    """The first request takes the 1 ns of any line."""
    l2 = {"bandwidth__l2_gb_per_s": 512 * 64, "memory__l2_slices": 64, "cache": "warm"}
    shared = "aicore.copy %ub, %x bytes=512"
    own = OWN + "%at = arith.muli %id, %c512 : index\naicore.copy %ub, %x[%at] bytes=512"
    assert cycles(shared, 48, bandwidth__same_line_ns=10, **l2) == 1 + 47 * 10
    assert cycles(own, 48, bandwidth__same_line_ns=10, **l2) == 1


@pytest.mark.parametrize("lines", [256, 1024])
def test_cores_that_read_in_step_lose_for_good(cycles, lines):
    """16 cores read the same lines past L2, which has one slice, with 8 requests in flight each.

    In step, every request but a line's first holds the slice for 10 ns. If each core starts at a
    line of its own, only the latency counts.
    """
    body = f"""%id = aicore.block_id
        %end = arith.constant {lines * 512} : index
        %lead = arith.constant LEAD : index
        %first = arith.muli %id, %lead : index
        scf.for %turn = %c0 to %end step %c512 {{
          %ahead = arith.addi %first, %turn : index
          %at = arith.remsi %ahead, %end : index
          aicore.copy %ub, %x[%at] bytes=512 bypass=1
        }}"""
    chip = {
        "memory__l2_slices": 1,
        "bandwidth__same_miss_ns": 10,
        "bandwidth__hbm_latency_ns": 100,
        "transfer__vector_requests_in_flight": 8,
    }
    assert cycles(body.replace("LEAD", "0"), 16, **chip) == pytest.approx(lines * 150, rel=0.08)
    assert cycles(body.replace("LEAD", str(lines * 32)), 16, **chip) == lines // 8 * 100
