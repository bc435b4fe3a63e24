"""Converters for what onnxruntime's optimiser and quantisers write, in the domain com.microsoft."""

from ..node import Converter
from . import attention, fused, grouped_query, norms, quantized

_IN_THE_DOMAIN = {
    **attention.CONVERTERS,
    **grouped_query.CONVERTERS,
    **norms.CONVERTERS,
    **fused.CONVERTERS,
    **quantized.CONVERTERS,
}
CONVERTERS: dict[str, Converter] = {
    **{f"com.microsoft.{name}": converter for name, converter in _IN_THE_DOMAIN.items()},
    # onnxruntime puts this one into the standard domain.
    "SimplifiedLayerNormalization": norms.simplified_layer_norm,
}
