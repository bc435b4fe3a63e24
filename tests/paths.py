"""Where the tests find their files."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
STORED = ROOT / "tests/stored"
