"""A chip with round numbers, on which each timing mechanism can be worked out on paper.

The clock is 1000 MHz, so a cycle is a nanosecond and a GB/s is a byte per cycle. Whatever a test
does not set is free.
"""

import pytest

from sfumato.targets.loader import KEY_TYPES

FAST = 10**9
FREE = {
    **{key: 0 for key in KEY_TYPES if key.endswith(("_cycles", "_us", "_ns", "_growth"))},
    **{key: 1024 for key in KEY_TYPES if key.endswith("requests_in_flight")},
    "bandwidth.hbm_page_opening_share": 0,
    "vector.write_delay_cycles": 15,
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


@pytest.fixture
def simulate(from_text, target_with):
    def report(body, blocks=1, unit="vector", cache="cold", launches=1, **constants):
        launch = f"aicore.launch @k(%x, %y) blocks {blocks}\n"
        text = f"""aicore.kernel {unit} @k(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>) {{
            {CONSTANTS}{BUFFERS[unit]}{body}
        }}
        func.func @main(%x: !model.tensor<u8[4194304]>) {{
          %y = model.alloc : u8[4194304]
          {launch * launches}
          func.return
        }}"""
        free = {key.replace(".", "__"): value for key, value in FREE.items()}
        return from_text(text, target=target_with(**{**free, **constants})).time(cache=cache)

    return report


@pytest.fixture
def cycles(simulate):
    return lambda *arguments, **constants: round(simulate(*arguments, **constants).time_us * 1000)
