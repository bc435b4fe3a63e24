"""Writes graph-level models as text, from the arrays that they take."""

import numpy as np

import sfumato
from sfumato.dialects.common.elements import Element
from sfumato.dialects.common.verification import verify
from sfumato.dialects.model import interface
from sfumato.frontends.indices import with_valid_range
from sfumato.frontends.mlir import parse


def type_of(example):
    """Text stays as it is, so that a size can have a name."""
    if isinstance(example, str):
        return example
    return f"{Element.of(example.dtype)}{list(example.shape)}"


def graph_model(inputs, body, results="y", attributes=None):
    """`inputs` maps names to arrays or types. A result's type is read from its line of `body`."""
    types = {
        line.split()[0]: line.rpartition(" : ")[2] for line in body.splitlines() if line.strip()
    }
    outputs = {name: f"!model.tensor<{types[f'%{name}']}>" for name in results.split()}
    arguments = ", ".join(f"%{name}: !model.tensor<{type_of(x)}>" for name, x in inputs.items())
    described = ", ".join(
        f'{type} {{model.name = "{name}"{(attributes or {}).get(name, "")}}}'
        for name, type in outputs.items()
    )
    text = f"""func.func @main({arguments}) -> ({described}) {{
      {body}
      func.return {", ".join(f"%{name}" for name in outputs)} : {", ".join(outputs.values())}
    }}"""
    module = parse(text, "test.mlir")
    verify(module)
    function = interface.entry_function(module)
    ports = map(with_valid_range, interface.inputs(function), function.body.block.args)
    interface.set_ports(function, list(ports), interface.outputs(function))
    return sfumato.Model(module, {})


def softmax(x, axis=-1):
    """In float64. A row of nothing but -inf gives zeros."""
    x = np.asarray(x, np.float64)
    peak = x.max(axis, keepdims=True)
    powers = np.exp(x - np.where(np.isneginf(peak), 0, peak))
    total = powers.sum(axis, keepdims=True)
    return powers / np.where(total == 0, 1, total)


def attention(q, k, v, scale, visible=True, bias=0.0, on_scores=lambda scores: scores):
    q, k, v = (np.asarray(x, np.float64) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    scores = on_scores(q @ k.swapaxes(2, 3) * scale) + bias
    return softmax(np.where(visible, scores, -np.inf)) @ v


def causal(queries, keys):
    return np.tri(queries, keys, keys - queries, dtype=bool)


def kernel_names(report):
    return [kernel.name for kernel in report.kernels]
