"""Exports small models with both of torch's exporters, for benchmarks/check_exports.py.

Run it in an environment of its own, with torch, transformers and onnxscript:
    python -P benchmarks/export_with_torch.py FOLDER
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
}
IMAGES = {"image_size": 32, "patch_size": 8}
RESNET = {"embedding_size": 16, "hidden_sizes": [32, 64], "depths": [2, 1]}
MODELS = {
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 32, "n_layer": 2, "n_head": 4, "vocab_size": 100}),
    "bert": ("BertModel", {**SMALL, "vocab_size": 100}),
    "llama": ("LlamaForCausalLM", {**SMALL, "num_key_value_heads": 2, "vocab_size": 100}),
    "vit": ("ViTForImageClassification", {**SMALL, **IMAGES}),
    "resnet": ("ResNetForImageClassification", RESNET),
}
VARIANTS = {
    "legacy": {"dynamo": False},
    "dynamo": {"dynamo": True},
    "dynamo23": {"dynamo": True, "opset_version": 23},
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def inputs_for(name, batch, tokens):
    if name in ("vit", "resnet"):
        return {"pixel_values": torch.randn(batch, 3, 32, 32)}
    mask = torch.ones(batch, tokens, dtype=torch.int64)
    mask[-1, -2:] = 0
    return {"input_ids": torch.randint(0, 100, (batch, tokens)), "attention_mask": mask}


def export(name, variant, attention, is_dynamic, path):
    kind, settings = getattr(transformers, MODELS[name][0]), MODELS[name][1]
    config = kind.config_class(**settings, use_cache=False, initializer_range=0.2)
    config._attn_implementation = "eager" if name == "resnet" else attention
    model, inputs, options = kind(config), inputs_for(name, 2, 7), dict(VARIANTS[variant])
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_mean.normal_()
            module.running_var.uniform_(0.5, 2)
    axes = {
        key: dict(enumerate(("batch", "tokens")[: 1 + (x.ndim == 2)])) for key, x in inputs.items()
    }
    if is_dynamic and options["dynamo"]:
        options["dynamic_shapes"] = (tuple(axes.values()),)
    elif is_dynamic:
        options["dynamic_axes"] = axes
    wrapped = FirstOutput(model, list(inputs)).eval()
    torch.onnx.export(wrapped, tuple(inputs.values()), path, input_names=list(inputs), **options)
    inputs = inputs_for(name, 3, 21) if is_dynamic else inputs
    np.savez(path.with_suffix(".npz"), **{key: x.numpy() for key, x in inputs.items()})


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    forms = (("sdpa", True), ("eager", False))
    for name, variant, (attention, is_dynamic) in itertools.product(MODELS, VARIANTS, forms):
        sizes = "dynamic" if is_dynamic else "static"
        export(name, variant, attention, is_dynamic, folder / f"{name}-{variant}-{sizes}.onnx")
