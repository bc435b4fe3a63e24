"""Exports the torch-mlir model that tests/frontends/stablehlo keeps. It does not need sfumato."""

import re
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_mlir import fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 8, 3, padding=1)
        self.batch_norm = nn.BatchNorm2d(8)
        self.norm = nn.LayerNorm(16)
        self.qkv = nn.Linear(16, 48)
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        x = torch.relu(self.batch_norm(self.convolution(x)))
        x = nn.functional.max_pool2d(x, 2).flatten(2)
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        x = x + torch.softmax(q @ k.transpose(1, 2) * 0.25, -1) @ v
        return self.head(nn.functional.gelu(x).mean(1))


def main(folder):
    torch.manual_seed(0)
    model = Model().eval()
    inputs = [torch.randn(batch, 3, 8, 8) for batch in (2, 5)]
    batch = {"x": {0: torch.export.Dim("batch")}}
    static = fx.export_and_import(model, inputs[0], output_type="stablehlo")
    dynamic = fx.export_and_import(model, inputs[0], output_type="stablehlo", dynamic_shapes=batch)
    generic = dynamic.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    for name, text in {"static": str(static), "dynamic": str(dynamic), "generic": generic}.items():
        (folder / f"torch-{name}.mlir").write_text(re.sub(r'"/[^"]*/([^"/]*\.py)"', r'"\1"', text))
    arrays = {}
    for case, x in enumerate(inputs):
        arrays |= {f"{case}/x": x.numpy(), f"{case}/0": model(x).detach().numpy()}
    np.savez_compressed(folder / "torch.npz", **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
