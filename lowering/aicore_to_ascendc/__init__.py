"""Prints legal aicore IR as Ascend C for the 910B. It decides nothing, and changes no IR.

`sources` puts the files together. `kernels` prints each kernel with `core_code`, which takes the
API calls from `vector_calls` and `transfer_calls`. `tasks` and `host` print what runs beside the AI
Cores. The files in support/ are the same for every model.
"""
