"""Exports a small PyTorch module to scorer.pt2. See docs/tutorial-study.md."""

import torch
from torch import nn


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(1024)

    def forward(self, x):
        return (self.norm(x / 255) / 3 + 1) / 7


rows = torch.export.Dim("rows")
exported = torch.export.export(Scorer(), (torch.randn(4, 1024),), dynamic_shapes=({0: rows},))
torch.export.save(exported, "scorer.pt2")
