import numpy as np
import pytest
from onnx_models import assert_runs, parse

import sfumato


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("attributes", ["axis = -1", "axis = 0, largest = 0", "sorted = 1"])
@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("int64", np.int64)])
def test_values_and_positions_agree_with_onnxruntime(type, dtype, attributes):
    model = parse(f"""({type}[n, 70] x) => (float v, int64 i) <int64[1] k = {{3}}> {{
        v, i = TopK <{attributes}> (x, k) }}""")
    generator = np.random.default_rng(0)
    assert_runs(model, *({"x": generator.integers(-9, 9, (n, 70)).astype(dtype)} for n in (3, 80)))


def test_more_than_there_are_is_refused():
    model = parse("(float[2] x) => (float v, int64 i) <int64[1] k = {3}> { v, i = TopK (x, k) }")
    with pytest.raises(sfumato.InputError, match="TopK"):
        sfumato.compile(model)
