"""One TOML file for each chip, and its typed loader."""

from .loader import BUILT_IN, DEFAULT_TARGET, TargetSource, load_target
from .target import Target

__all__ = ["BUILT_IN", "DEFAULT_TARGET", "Target", "TargetSource", "load_target"]
