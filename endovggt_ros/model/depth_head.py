"""The DPT head: patches of four layers to depth and confidence."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from endovggt_ros.model.config import ModelConfig

MAX_LOG = 15.0


class DepthHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, widths, width = config, config.level_widths, config.head_width
        self.norm = nn.LayerNorm(2 * config.width)
        self.projects = nn.ModuleList(nn.Conv2d(2 * config.width, each, 1) for each in widths)
        self.resize_layers = nn.ModuleList(
            (
                nn.ConvTranspose2d(widths[0], widths[0], 4, 4),
                nn.ConvTranspose2d(widths[1], widths[1], 2, 2),
                nn.Identity(),
                nn.Conv2d(widths[3], widths[3], 3, 2, 1),
            )
        )
        self.scratch = nn.ModuleDict()
        for level, each in enumerate(widths, 1):
            self.scratch[f"layer{level}_rn"] = nn.Conv2d(each, width, 3, padding=1, bias=False)
            self.scratch[f"refinenet{level}"] = _Fusion(width, has_coarser=level < len(widths))
        self.scratch["output_conv1"] = nn.Conv2d(width, width // 2, 3, padding=1)
        self.scratch["output_conv2"] = nn.Sequential(
            nn.Conv2d(width // 2, config.output_width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(config.output_width, 2, 1),
        )
        self.pixels = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2, width, 4, 2, 1), nn.ReLU(), nn.Conv2d(width, width, 1))
            for _ in (widths if config.reads_pixels else ())
        )

    def forward(self, tapped: list[Tensor], pixels: Tensor | None) -> tuple[Tensor, Tensor]:
        """Depth and confidence, each `(frames, depth_px, depth_px)`."""
        levels = []
        for index, patches in enumerate(tapped):
            grid = self.norm(patches).unflatten(1, (self.config.patches, -1)).permute(0, 3, 1, 2)
            grid = self.resize_layers[index](_with_positions(self.projects[index](grid)))
            level = self.scratch[f"layer{index + 1}_rn"](grid)
            if pixels is not None:
                shrunk = interpolate(pixels, 2 * level.shape[-1], mode="area")
                level = level + self.pixels[index](shrunk)
            levels.append(level)

        sizes = [2 * levels[0].shape[-1], *(level.shape[-1] for level in levels)]
        fused = None
        for index in reversed(range(len(levels))):
            fused = self.scratch[f"refinenet{index + 1}"](levels[index], fused, sizes[index])
        fused = _resized(self.scratch["output_conv1"](fused), self.config.depth_px)
        output = self.scratch["output_conv2"](_with_positions(fused)).float().clamp(max=MAX_LOG)
        return output[:, 0].exp(), 1 + output[:, 1].exp()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        # VGGT's weights were trained with the skip taken after the first ReLU.
        x = relu(x)
        return x + self.conv2(relu(self.conv1(x)))


class _Fusion(nn.Module):
    def __init__(self, width: int, has_coarser: bool) -> None:
        super().__init__()
        if has_coarser:
            self.resConfUnit1 = _Residual(width)
        self.resConfUnit2, self.out_conv = _Residual(width), nn.Conv2d(width, width, 1)

    def forward(self, level: Tensor, coarser: Tensor | None, size: int) -> Tensor:
        x = level if coarser is None else coarser + self.resConfUnit1(level)
        # A 1×1 convolution gives the same before the resizing as after, for a quarter of the work.
        return _resized(self.out_conv(self.resConfUnit2(x)), size)


def _resized(x: Tensor, size: int) -> Tensor:
    return x if x.shape[-1] == size else interpolate(x, size, mode="bilinear", align_corners=True)


def _with_positions(x: Tensor) -> Tensor:
    """Adds VGGT's sinusoids to a square map."""
    _, channels, _, side = x.shape
    frequencies = 100 ** (-4 * torch.arange(channels // 4, device=x.device) / channels)
    steps = ((2 * torch.arange(side, device=x.device) + 1) / side - 1) / math.sqrt(2)
    angles = steps[:, None] * frequencies
    waves = 0.1 * torch.cat((angles.sin(), angles.cos()), 1).expand(side, -1, -1)
    return x + torch.cat((waves, waves.transpose(0, 1)), 2).permute(2, 0, 1)
