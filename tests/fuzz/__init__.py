"""Seeded random ONNX graphs, each compiled with random options and held to onnxruntime.

    cd tests && python -m fuzz 0 3000

There is no tolerance to choose. onnxruntime runs each node as the graph is built, and interval
arithmetic gives every element the range that rounding to the storage type can move it in. A step
is left out if that range is wide, or if rounding could change an integer, a bool, an infinity or a
NaN. So every element of every output is checked, and all but finite floats must be exact.

`ranges` and `rules` hold the intervals, `builder` the graph under construction, and the `*_steps`
files what can be added to it. `trial` draws a graph with its options, and judges the result.
"""
