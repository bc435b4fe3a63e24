"""Lets simulated time choose the rows of a program, and writes the best kernel as Ascend C."""

import triton
from rms_norm import arguments, grid, rms_norm

import sfumato

configs = [triton.Config({"ROWS": rows}) for rows in (1, 4, 16, 64)]
tuned = triton.autotune(configs, key=["rows", "columns"])(rms_norm)
sfumato.simulate(tuned)[grid](*arguments, BLOCK=128)
for config, time_us in tuned.configs_timings.items():
    print(f"{config.kwargs['ROWS']} rows: {time_us:.1f} us")

best = tuned.best_config.kwargs
report = sfumato.simulate(rms_norm, compiler="vendor")[grid](*arguments, BLOCK=128, **best)
print(f"the vendor's compiler, with {best['ROWS']} rows: {report.time_us:.1f} us")

sfumato.simulate(tuned)[grid].emit("board", *arguments, BLOCK=128)
