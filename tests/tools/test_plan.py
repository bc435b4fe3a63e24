"""`sfumato plan`, against `run` on a tiny config and a chip with little memory."""

import csv
import json

import pandas as pd
import pytest
from llamas import BASE

import sfumato

SMALL_CHIP = "910b2 with memory.gm_bytes=100663296"
WIDE = {"model_type": "llama", "head_dim": 128, "hidden_size": 128, "intermediate_size": 128}


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(BASE | WIDE))
    return tmp_path / "config.json"


def test_a_plan_agrees_with_run(config, command, run, tmp_path):
    done = command(
        *[
            "sfumato",
            "plan",
            config,
            "--prompt-tokens",
            "200",
            "--new-tokens",
            "41",
            "--target",
            SMALL_CHIP,
        ],
        *["--prefill-tokens", "400", "--json", "p.json", "-o", "p.csv", "--plot", "p.svg"],
    )
    assert done.returncode == 0, done.stderr
    plan = json.loads((tmp_path / "p.json").read_text())
    rows = {row["batch"]: row for row in plan["rows"]}
    largest = rows[1]["largest_batch"]
    assert (
        [batch for batch, row in rows.items() if row["fits"]][-1]
        == largest
        == plan["best"]["batch"]
    )
    assert rows[256]["time_per_token_us"] is None
    assert len(list(csv.DictReader((tmp_path / "p.csv").open(newline="")))) == len(rows)
    assert "<svg" in (tmp_path / "p.svg").read_text()

    program = sfumato.compile(config, SMALL_CHIP)
    assert rows[4]["time_per_token_us"] == program.time({"batch": 4, "seq": 1, "past": 220}).time_us
    two_prompts = program.time({"batch": 2, "seq": 200}).time_us
    assert [rows[n]["time_to_first_token_us"] for n in (2, 4)] == [two_prompts, 2 * two_prompts]
    assert rows[4]["tokens_per_s"] == pytest.approx(4e6 / rows[4]["time_per_token_us"])

    def peaks(batch):
        return [
            {"batch": batch, "seq": 1, "past": 240},
            {"batch": 2, "seq": 200, "blocks": 2 * batch},
        ]

    assert max(program.memory(x).total for x in peaks(largest)) == rows[largest]["memory_bytes"]
    assert program.time(peaks(largest)[0]).memory.total <= rows[largest]["capacity_bytes"]
    assert (
        max(program.memory(x).total for x in peaks(largest + 1)) > rows[largest]["capacity_bytes"]
    )


@pytest.mark.slow
def test_the_best_row_meets_the_limit(config):
    options = {"target": SMALL_CHIP, "batch": [1, 64], "dtype": "f16", "quantize": [None, "w8a16"]}
    free = pd.DataFrame(sfumato.plan(config, 16, 8, **options))
    assert free[["quantize", "batch"]].drop_duplicates().shape == (4, 2)
    limit = free["time_per_token_us"].median()
    limited = sfumato.plan(config, 16, 8, max_us_per_token=limit, **options)
    assert (
        limited["best"]["tokens_per_s"]
        == free[free["time_per_token_us"] <= limit]["tokens_per_s"].max()
    )
    assert sfumato.plan(config, 16, 8, max_us_per_token=0.1, **options)["best"] is None


@pytest.mark.slow
def test_splits_are_listed_and_one_that_is_refused_says_why(config):
    rows = sfumato.plan(config, 16, 8, batch=4, chips=[2, 3], tp=[1, 2, 3])
    assert [(row["chips"], row["tp"], row["fits"]) for row in rows] == [
        (2, 1, True),
        (2, 2, True),
        (3, 1, True),
        (3, 3, False),
    ]
    assert "--tp 3 does not divide" in rows[-1]["error"]
    expected = sfumato.compile(config, chips=2, tp=1).time({"batch": 4, "seq": 1, "past": 19})
    assert rows[0]["time_per_token_us"] == expected.time_us


def test_a_step_that_does_not_fit_is_refused_before_any_pass(examples, run):
    dims = "--dim batch=400 --dim seq=1 --dim past=1100"
    status, output = run(f"run {examples}/configs/llama-3-8b --time-only {dims} --print-pipeline")
    assert status == 2
    assert output.startswith(
        "error: this run needs 71.7 GiB of global memory, but 910b2 has 64.0 GiB"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--prompt-tokens 1000 --new-tokens 100", "make 1100, but the model takes 1024"),
        ("--prompt-tokens 0 --new-tokens 1", "--prompt-tokens must be a whole number from 1 up"),
        ("--prompt-tokens 1 --new-tokens 1 --batch 1,x", "a batch must be a whole number, not 'x'"),
        ("--prompt-tokens 1 --new-tokens 1 --chips 4 --tp 3", "no value of --tp divides"),
        ("--prompt-tokens 1 --new-tokens 1 --max-us-per-token nan", "must be a number above 0"),
    ],
)
def test_a_bad_request_is_refused(config, run, flags, message):
    status, output = run(f"plan {config} {flags}")
    assert status == 2
    assert message in output
