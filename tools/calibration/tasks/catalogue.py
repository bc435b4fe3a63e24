"""Every operation that `calibrate` knows: its names in profiles, its family and its graph."""

import re

from ....frontends.loaded import Model
from ..task import Task, Unsupported, squashed
from . import attention, convolutions, elementwise, matmuls, movement, norms, optimisers, reductions
from .builder import TaskBuilder

_FAMILIES = {
    "matmul": matmuls.RECIPES,
    "attention": attention.RECIPES,
    "convolution": convolutions.RECIPES,
    "elementwise": elementwise.RECIPES,
    "norm": norms.RECIPES,
    "reduction": reductions.RECIPES,
    "movement": movement.RECIPES,
    "optimiser": optimisers.RECIPES,
}
RECIPES = {op: recipe for recipes in _FAMILIES.values() for op, recipe in recipes.items()}
_FAMILY_OF = {
    **{op: family for family, recipes in _FAMILIES.items() for op in recipes},
    # Only the table of shapes has graphs for these.
    **dict.fromkeys(("attention", "paged_attention"), "attention"),
    **dict.fromkeys(("rms_norm", "add_rms_norm", "layer_norm", "dynamic_quant"), "norm"),
}
_OTHER_NAMES = {
    "add_rms_norm": ("InplaceAddRmsNorm",),
    "argmax": ("ArgMaxWithValue",),
    "avg_pool": ("AdaptiveAvgPool2d",),
    "copy": ("TensorMove", "Identity"),
    "div": ("RealDiv",),
    "fill": ("Fills",),
    "flash_attention": ("FlashAttentionScore",),
    "flash_attention_grad": ("FlashAttentionScoreGrad",),
    "gather": ("Embedding",),
    "inference_attention": (
        "FusedInferAttentionScore",
        "PromptFlashAttention",
        "IncreFlashAttention",
    ),
    "pow": ("Pows",),
    "quant_matmul": ("QuantBatchMatmul",),
    "quantize": ("AscendQuant",),
    "relu_grad": ("ThresholdGrad",),
    "rope": ("RotaryPositionEmbedding", "RotaryMul"),
    "rope_grad": ("RotaryPositionEmbeddingGrad", "RotaryMulGrad"),
    "silu": ("Swish",),
    "silu_grad": ("SwishGrad",),
    "slice": ("StridedSlice",),
    "split": ("SplitV",),
    "stack": ("Pack",),
    "weight_quant_matmul": ("WeightQuantBatchMatmul",),
    "foreach_div_scalar": ("ForeachDivScalarList",),
    "foreach_addcmul_scalar": ("ForeachAddcmulScalarList",),
    "foreach_addcdiv_scalar": ("ForeachAddcdivScalarList",),
}
_BY_SPELLING = {
    **{squashed(op): op for op in _FAMILY_OF if op not in ("attention", "paged_attention")},
    **{squashed(name): op for op, names in _OTHER_NAMES.items() for name in names},
}
_BIT_MASKS = ("dropoutdomask", "maxpoolwithargmax", "maxpoolgradwithargmax")


def operation_named(kind: str) -> str:
    """Our name for a profile's operation. That may end in a version, or in D for static axes."""
    name = squashed(kind)
    plain = re.sub(r"(v\d+)?d?$", "", name)
    for spelling in (name, re.sub(r"v\d+d?$", "", name), plain):
        if spelling in _BY_SPELLING:
            return _BY_SPELLING[spelling]
    if plain in _BIT_MASKS:
        raise Unsupported(f"no graph for {kind}, whose mask has one bit for each element")
    raise Unsupported(f"no graph for {kind}")


def family_of(op: str) -> str:
    return _FAMILY_OF.get(op, op)


def model_of_task(op: str, task: Task) -> Model:
    if op not in RECIPES:
        raise task.misfit()
    builder = TaskBuilder(task)
    return builder.model(RECIPES[op](builder))
