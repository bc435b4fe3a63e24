"""A sample of ONNX's own node tests. `sfumato conformance` runs them all."""

import re
from dataclasses import replace

import numpy as np
import pytest
from onnx_models import reference
from paths import ROOT

import sfumato
from sfumato.frontends.onnx.importer import CONVERTERS
from sfumato.tools import conformance

TABLE = ROOT / "docs/onnx-operations.md"


@pytest.mark.slow
def test_a_sample_passes_and_a_wrong_value_would_not(monkeypatch, tmp_path, capsys):
    cases = conformance.cases_of(CONVERTERS)
    monkeypatch.setattr(conformance, "cases_of", lambda _: cases)
    conformance.conformance((), 40, tmp_path / "table.md", None)
    assert int(re.search(r"40 tests +(\d+) passed", capsys.readouterr().out)[1]) >= 36
    assert "| Add | " in (tmp_path / "table.md").read_text()

    for pattern in conformance.DISPUTED:
        case = next(case for case in cases if re.search(pattern, case.name))
        inputs = {case.model.graph.input[0].name: case.data_sets[0][0][0]}
        ours = sfumato.compile(case.model).run(inputs).outputs["y"]
        np.testing.assert_allclose(
            ours, reference(case.model, inputs)["y"], 1e-5, 1e-6 * ("pool" in pattern)
        )

    case = next(case for case in cases if case.name == "test_attention_4d_fp16")
    assert conformance.outcome_of(case).verdict == "passed"
    ((inputs, (y,)),) = case.data_sets
    cases = [replace(case, data_sets=[(inputs, [y * np.float16(1.01)])])]
    with pytest.raises(sfumato.Fault, match="1 of 1 tests gave wrong values"):
        conformance.conformance((), None, None, None)


def test_the_table_has_every_operation():
    listed = set(re.findall(r"(?m)^\| ([\w.]+) \| \d", TABLE.read_text()))
    assert listed == set(CONVERTERS), "run `make conformance`"
