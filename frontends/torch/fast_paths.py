"""Spells out the two fused operations that torch's transformer layers use without gradients.

The ONNX exporter converts neither. The parameters are those of the operations in ATen.
"""

from typing import Any

from ..torch_tensors import imported

_KEY_PADDING = 1
"""The `mask_type` of a mask with a row for each sequence."""


def spelt_out(function: Any) -> Any:
    """The function itself, unless it is one of the two."""
    torch = imported()
    if function is torch._transformer_encoder_layer_fwd:
        return _encoder_layer
    return _attention if function is torch._native_multi_head_attention else function


def _attention(
    query: Any,
    key: Any,
    value: Any,
    size: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    functional = imported("torch.nn.functional")
    parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (
        functional.linear(*part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts
    )
    scores = q @ k.transpose(-1, -2) * (size // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None, :] if mask_type == _KEY_PADDING else mask
        scores = scores.masked_fill(hidden != 0, float("-inf"))
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if averages_weights else weights


def _encoder_layer(x: Any, size: int, heads: int, *parameters: Any) -> Any:
    functional = imported("torch.nn.functional")
    qkv_weight, qkv_bias, out_weight, out_bias = parameters[:4]
    uses_gelu, norms_first, epsilon = parameters[4:7]
    first_norm, second_norm, up, down = (parameters[at : at + 2] for at in (7, 9, 11, 13))
    mask, mask_type = parameters[15:]

    def attend(x: Any) -> Any:
        weights = qkv_weight, qkv_bias, out_weight, out_bias
        return _attention(x, x, x, size, heads, *weights, mask, False, mask_type=mask_type)[0]

    def feed_forward(x: Any) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *up)), *down)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norms_first:
            x = x + block(functional.layer_norm(x, (size,), *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (size,), *norm, epsilon)
    return x
