"""The Python entry points and the commands."""
