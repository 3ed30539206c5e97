"""All that is trained: from the frozen backbone's features to depth and cameras."""

from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from endovggt_ros.model.aggregator import Aggregator
from endovggt_ros.model.camera_head import CameraHead
from endovggt_ros.model.config import PATCH_PX, ModelConfig
from endovggt_ros.model.depth_head import DepthHead

DARK_LEVEL = 8.0


@dataclass(frozen=True)
class Prediction:
    """Lengths are in the mean distance of a clip's points from its first camera."""

    depth: Tensor
    """`(clips, frames, depth_px, depth_px)`."""
    confidence: Tensor
    """Likewise; above 1."""
    cameras: Tensor
    """From `CameraHead`."""


class EndoVGGT(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        narrower = config.width != config.backbone_width
        self.narrow = nn.Linear(config.backbone_width, config.width) if narrower else nn.Identity()
        if config.reads_pixels:
            self.pixels = nn.Conv2d(2, config.width, PATCH_PX, PATCH_PX)
        self.aggregator = Aggregator(config)
        self.depth_head, self.camera_head = DepthHead(config), CameraHead(config)

    def forward(self, images: Tensor, features: Tensor, newest: bool = False) -> Prediction:
        """`images` are uint8 `(clips, frames, channels, image_px, image_px)`, 0 outside the field.

        `features` are the backbone's, `(clips, frames, patches, backbone_width)`. With `newest`,
        only the last frame of a single clip gets its depth.
        """
        patches, pixels = self.narrow(features.float()), None
        if self.config.reads_pixels:
            pixels = _brightness(images.flatten(0, 1))
            patches = patches + self.pixels(pixels).flatten(2).transpose(1, 2).view_as(patches)
        tapped, camera_tokens = self.aggregator(patches)
        if newest:
            tapped, pixels = [each[-1:] for each in tapped], None if pixels is None else pixels[-1:]
        # bf16 has 8 bits: a third of a millimetre at 100 mm. Training may take that for its speed.
        kind = patches.device.type
        with nullcontext() if self.training else torch.autocast(kind, enabled=False):
            maps = self.depth_head([each.float() for each in tapped], pixels)
            cameras = self.camera_head(camera_tokens.float())
        depth, confidence = (each.unflatten(0, (len(images), -1)) for each in maps)
        return Prediction(depth, confidence, cameras)


def _brightness(images: Tensor) -> Tensor:
    """Two channels: the log level against the field's mean, and the field itself."""
    inside = (images > 0).float()
    levels = (images + DARK_LEVEL).log() * inside
    mean = levels.sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True).clamp(min=1)
    return torch.cat((2 * (levels - mean) * inside, inside - 1), 1)
