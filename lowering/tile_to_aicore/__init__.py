"""Gives each tile a memory and each operation its instructions. It places no flag or barrier."""
