from functools import partial

import pytest
from hivm_text import launch


@pytest.fixture
def run_hivm(tmp_path):
    """Launches HIVM text, saved as k.mlir."""
    return partial(launch, tmp_path / "k.mlir")
