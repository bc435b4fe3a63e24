"""Exports a range of architectures with torch, for benchmarks/check_exports.py.

Each has random weights and few layers, and a named batch. Run it in an environment of its own,
with torch, transformers and onnx:
    python -P benchmarks/export_architectures.py FOLDER [NAME...]
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import nn
from torch.nn import functional

SMALL = {
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 256,
}


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(inputs, outputs):
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
            )

        self.down = nn.ModuleList([block(3, 32), block(32, 64), block(64, 128)])
        self.up = nn.ModuleList([block(128, 64), block(96, 32)])
        self.widen = nn.ConvTranspose2d(128, 64, 2, stride=2)
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x):
        first = self.down[0](x)
        second = self.down[1](functional.max_pool2d(first, 2))
        third = self.down[2](functional.max_pool2d(second, 2))
        y = self.up[0](torch.cat([self.widen(third), second], 1))
        y = functional.interpolate(y, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([y, first], 1)))


class Tagger(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.embedding = nn.Embedding(1000, 64)
        self.layers = cell(64, 128, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(256, 9)

    def forward(self, ids):
        return self.head(self.layers(self.embedding(ids))[0])


class Warp(nn.Module):
    """The warping step of an optical-flow network."""

    def __init__(self):
        super().__init__()
        self.features = nn.Conv2d(3, 32, 3, padding=1)
        self.flow = nn.Conv2d(32, 2, 3, padding=1)

    def forward(self, x):
        features = self.features(x).relu()
        grid = self.flow(features).tanh().permute(0, 2, 3, 1)
        return functional.grid_sample(features, grid, align_corners=False)


class FirstOutput(nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def images(side):
    return lambda batch: {"pixel_values": torch.randn(batch, 3, side, side)}


def text(batch, tokens=48):
    mask = torch.ones(batch, tokens, dtype=torch.int64)
    mask[-1, -5:] = 0
    return {"input_ids": torch.randint(3, 1000, (batch, tokens)), "attention_mask": mask}


def ids(batch):
    return {"input_ids": text(batch)["input_ids"]}


def from_transformers(name, inputs, **settings):
    def build():
        kind = getattr(transformers, name)
        config = kind.config_class(**settings)
        config.use_cache = False
        config._attn_implementation = "eager"
        config._experts_implementation = "batched_mm"
        return FirstOutput(kind(config), list(inputs(1)))

    return build, inputs


def detr():
    backbone = transformers.ResNetConfig(depths=[1, 1, 1, 1], out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=2, decoder_layers=2)
    return FirstOutput(transformers.DetrForObjectDetection(config), ["pixel_values"])


def whisper_encoder():
    config = transformers.WhisperConfig(
        d_model=96, encoder_layers=2, decoder_layers=1, max_source_positions=150
    )
    return FirstOutput(transformers.WhisperModel(config).encoder, ["input_features"])


MODELS = {
    "dinov2": from_transformers("Dinov2Model", images(112), **SMALL, image_size=224),
    "detr": (detr, images(128)),
    "segformer": from_transformers("SegformerForSemanticSegmentation", images(128), depths=[1] * 4),
    "unet": (UNet, images(64)),
    "mixtral": from_transformers(
        "MixtralForCausalLM", text, **SMALL, vocab_size=1000, num_key_value_heads=2
    ),
    "lstm": (lambda: Tagger(nn.LSTM), ids),
    "resnet50": from_transformers("ResNetForImageClassification", images(224), num_labels=1000),
    "gru": (lambda: Tagger(nn.GRU), ids),
    "warp": (Warp, images(64)),
    "convnext": from_transformers("ConvNextModel", images(128), depths=[1] * 4),
    "swin": from_transformers("SwinModel", images(112), depths=[2, 2], num_heads=[3, 6]),
    "mobilenet_v2": from_transformers("MobileNetV2Model", images(96), initializer_range=0.2),
    "efficientnet": from_transformers(
        "EfficientNetModel",
        images(96),
        width_coefficient=1.0,
        depth_coefficient=0.3,
        hidden_dim=1280,
        initializer_range=0.3,
    ),
    "regnet": from_transformers("RegNetModel", images(96), depths=[1] * 4),
    "whisper_encoder": (whisper_encoder, lambda n: {"input_features": torch.randn(n, 80, 300)}),
    "wav2vec2": from_transformers(
        "Wav2Vec2Model",
        lambda n: {"input_values": torch.randn(n, 8000)},
        **SMALL,
        conv_dim=[128] * 7,
    ),
    "t5_encoder": from_transformers("T5EncoderModel", text, num_layers=2, vocab_size=1000),
    "deberta_v2": from_transformers(
        "DebertaV2Model",
        text,
        **SMALL,
        vocab_size=1000,
        relative_attention=True,
        position_buckets=32,
        pos_att_type=["p2c", "c2p"],
    ),
    "roformer": from_transformers("RoFormerModel", text, **SMALL, vocab_size=1000),
    "mobilevit": from_transformers("MobileViTModel", images(128), initializer_range=0.1),
}


def export(name, folder):
    build, inputs_for = MODELS[name]
    torch.manual_seed(0)
    inputs = inputs_for(2)
    axes = {
        key: {0: "batch", 1: "tokens"} if x.dtype == torch.int64 else {0: "batch"}
        for key, x in inputs.items()
    }
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        build().eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        dynamic_axes=axes,
        dynamo=False,
    )
    np.savez(path.with_suffix(".npz"), **{key: x.numpy() for key, x in inputs_for(3).items()})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        export(name, folder)
