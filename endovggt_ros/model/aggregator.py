"""Attention within each frame and across all frames, in turn."""

import torch
from torch import Tensor, nn

from endovggt_ros.model.blocks import Block, rope_table
from endovggt_ros.model.config import ModelConfig
from endovggt_ros.model.degat import PLACED

REGISTERS = 4
SPECIAL_TOKENS = 1 + REGISTERS


class Aggregator(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        # The first frame, whose pose is the origin, has tokens of its own.
        self.camera_token = nn.Parameter(0.1 * torch.randn(1, 2, 1, width))
        self.register_token = nn.Parameter(0.1 * torch.randn(1, 2, REGISTERS, width))
        self.frame_blocks, self.global_blocks = (
            nn.ModuleList(
                Block(width, config.heads, config.layer_scale, qk_norm=True)
                for _ in range(config.layers)
            )
            for _ in range(2)
        )
        # Drawn last and apart, so that all placements of one seed share their other weights.
        with torch.random.fork_rng([]):
            self.placed = PLACED[config.placement](config)

    def forward(self, patches: Tensor) -> tuple[list[Tensor], Tensor]:
        """From `(clips, frames, patches, width)`: the tapped patches, and the camera tokens.

        They are `(clips × frames, patches, 2 width)` and `(clips, frames, 2 width)`.
        """
        clips, frames, _, width = patches.shape
        patches = self.placed.before(patches.flatten(0, 1))
        slots = torch.arange(frames, device=patches.device).clamp(max=1).repeat(clips)
        camera = self.placed.camera(self.camera_token[0, slots], patches)
        tokens = torch.cat((camera, self.register_token[0, slots], patches), 1)
        bias = self.placed.bias(patches, SPECIAL_TOKENS)

        steps = torch.arange(1, self.config.patches + 1, device=patches.device)
        positions = torch.cat(
            (steps.new_zeros(SPECIAL_TOKENS, 2), torch.cartesian_prod(steps, steps))
        )
        rope, wide_rope = (
            rope_table(positions.repeat(times, 1), width // self.config.heads)
            for times in (1, frames)
        )
        tapped = {}
        for layer, (within, across) in enumerate(
            zip(self.frame_blocks, self.global_blocks, strict=True)
        ):
            local = within(tokens, rope, bias)
            tokens = across(local.reshape(clips, -1, width), wide_rope).reshape(local.shape)
            joined = torch.cat((local, tokens), -1)
            if layer in self.config.taps:
                tapped[layer] = self.placed.after(joined[:, SPECIAL_TOKENS:])
        return [tapped[tap] for tap in self.config.taps], joined[:, 0].unflatten(0, (clips, frames))
