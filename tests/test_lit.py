import subprocess
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "filecheck"


@pytest.mark.parametrize(
    "case", sorted(CASES.rglob("*.mlir")), ids=lambda p: str(p.relative_to(CASES))
)
def test_lit(case):
    done = subprocess.run(
        [Path(sys.executable).with_name("lit"), "-v", case], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
