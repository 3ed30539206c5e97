"""DINOv2, with the names that it has inside VGGT."""

import math
import re
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from endovggt_ros.model.blocks import Block
from endovggt_ros.model.config import PATCH_PX

HEAD_WIDTH = 64
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VGGT_PREFIX = "aggregator.patch_embed."
_HUB_NAMES = {
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.": "",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


class Backbone(nn.Module):
    def __init__(self, width: int, layers: int, registers: int, grid: int = 37) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PATCH_PX, PATCH_PX)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.mask_token = nn.Parameter(torch.zeros(1, width))
        self.register_tokens = nn.Parameter(torch.zeros(1, registers, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + grid**2, width))
        self.blocks = nn.Sequential(
            *(Block(width, width // HEAD_WIDTH, 1.0, eps=1e-6) for _ in range(layers))
        )
        self.norm = nn.LayerNorm(width, 1e-6)

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Self:
        """From a state dict of VGGT, or of the hub's DINOv2, whose shapes give the size."""
        own = {
            name.removeprefix(VGGT_PREFIX): tensor
            for name, tensor in weights.items()
            if name.startswith(VGGT_PREFIX)
        } or _renamed(weights)
        _, positions, width = own["pos_embed"].shape
        registers = own.setdefault("register_tokens", torch.zeros(1, 0, width)).shape[1]
        layers = sum(name.endswith("ls1.gamma") for name in own)
        with torch.device("meta"):
            backbone = cls(width, layers, registers, math.isqrt(positions))
        backbone.load_state_dict(own, assign=True)
        return backbone.float().eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        """uint8 `(frames, 1 or 3, height, width)` to `(frames, patches, width)`."""
        mean, std = (
            torch.tensor(each, device=images.device)[:, None, None]
            for each in (IMAGENET_MEAN, IMAGENET_STD)
        )
        grid = self.patch_embed["proj"]((images / 255 - mean) / std)
        patches = (grid + self._positions(grid.shape[2:])).flatten(2).transpose(1, 2)
        special = torch.cat((self.cls_token + self.pos_embed[:, :1], self.register_tokens), 1)
        tokens = torch.cat((special.expand(len(images), -1, -1), patches), 1)
        return self.norm(self.blocks(tokens))[:, special.shape[1] :]

    def _positions(self, size: torch.Size) -> Tensor:
        side = math.isqrt(self.pos_embed.shape[1])
        grid = self.pos_embed[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        # Only the DINOv2 with registers was trained with antialiasing here.
        return interpolate(grid, size, mode="bicubic", antialias=self.register_tokens.numel() > 0)


def _renamed(hub_weights: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in hub_weights.items():
        for pattern, ours in _HUB_NAMES.items():
            name = re.sub(pattern, ours, name)
        weights[name] = tensor
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    return weights
