"""What a pass gains as the chip's memory gets faster. See docs/tutorial-study.md."""

import pandas as pd

import sfumato

results = sfumato.sweep(
    "scorer.pt2",
    {"x_0": 4096},
    plugin=[None, "multiply_by_reciprocal.py"],
    set={"bandwidth.hbm_read_gb_per_s": [200, 400, 800, 1600]},
    plot="study.png",
)
table = pd.DataFrame(results)
times = table.pivot(index="bandwidth.hbm_read_gb_per_s", columns="plugin", values="time_us")
times["speed-up"] = times["none"] / times["multiply_by_reciprocal.py"]
print(times.round(2))
print("race check:", *table["race_check"].unique())
