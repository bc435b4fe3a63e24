"""Launches the kernel with one row for each program, and asks where the time goes."""

import numpy as np
from rms_norm import arguments, gain, grid, rms_norm, x, y

import sfumato

launch = sfumato.simulate(rms_norm)[grid]
report = launch(*arguments, ROWS=1, BLOCK=128)
expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * gain
print(f"right: {np.allclose(y, expected, atol=1e-5)}, race check: {report.race_check}")
print(f"simulated time: {report.time_us:.1f} us")

profile = launch.profile(*arguments, ROWS=1, BLOCK=128)
profile.save_html("page.html")
print(f"the vector pipe is busy {report.pipes['v']:.0%} of the time")
print(profile.advice[0].finding)
