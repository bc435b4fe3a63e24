"""The program in the form that the engine takes: its code, launches, tasks and data."""
