"""The network's shape. `SMALL` and `LARGE` are two settings of the same code."""

from typing import Annotated, Literal, get_args

from pydantic import Field
from pydantic.dataclasses import dataclass

from ssle_common.fields import CHECKED, Integer, Number

PATCH_PX = 14
Placement = Literal[
    "none",
    "camera_bias",
    "camera_film",
    "camera_cross",
    "bias_table",
    "bias_mlp",
    "before",
    "after",
]
PLACEMENTS: tuple[Placement, ...] = get_args(Placement)
Size = Annotated[Integer, Field(ge=1, le=4096)]
Depth = Annotated[Integer, Field(ge=1, le=64)]


@dataclass(frozen=True, config=CHECKED)
class ModelConfig:
    backbone: str = "facebook/dinov2-small"
    """A hub name or a folder, with DINOv2's weights or VGGT's. It stays frozen."""
    backbone_width: Size = 384
    image_px: Size = 168
    depth_px: Annotated[Integer, Field(ge=8, le=4096)] = 96
    reads_pixels: bool = True
    """Frames are grey, and the trained layers also see their brightness: the scope carries its own
    lamp, so that is a strong cue to depth, and DINOv2 is trained to ignore it."""
    width: Size = 96
    heads: Depth = 3
    layers: Depth = 3
    """Each is a frame block and a global block."""
    layer_scale: Annotated[Number, Field(gt=0, le=1)] = 0.3
    taps: tuple[Integer, Integer, Integer, Integer] = (0, 1, 2, 2)
    """The layers that feed the depth head's levels, finest first."""
    level_widths: tuple[Size, Size, Size, Size] = (24, 48, 64, 64)
    head_width: Size = 32
    output_width: Size = 16
    camera_layers: Depth = 1
    camera_iterations: Depth = 2
    placement: Placement = "before"
    neighbours: Size = 9
    metric: Literal["cosine", "euclidean"] = "cosine"

    def __post_init__(self) -> None:
        if self.image_px % PATCH_PX or self.neighbours >= self.patches**2:
            raise ValueError(
                f"image_px must be a multiple of {PATCH_PX}, with more patches than neighbours"
            )
        if self.width % (4 * self.heads) or not set(self.taps) <= set(range(self.layers)):
            raise ValueError("width must be a multiple of 4 × heads, and each tap below layers")
        if any(width % 4 for width in self.level_widths) or self.head_width % 8:
            raise ValueError("level_widths must be multiples of 4, and head_width of 8")

    @property
    def patches(self) -> int:
        """Along one side."""
        return self.image_px // PATCH_PX


SMALL = ModelConfig()
LARGE = ModelConfig(
    backbone="facebook/VGGT-1B",
    backbone_width=1024,
    image_px=518,
    depth_px=518,
    reads_pixels=False,
    width=1024,
    heads=16,
    layers=24,
    layer_scale=0.01,
    taps=(4, 11, 17, 23),
    level_widths=(256, 512, 1024, 1024),
    head_width=256,
    output_width=32,
    camera_layers=4,
    camera_iterations=4,
)
