"""The files that sfumato writes, and those that it must not write over."""
