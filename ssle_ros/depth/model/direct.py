"""The networks of the SSLE paper, which regress depth from the image of one rig.

Images are `(batch, 1, 256, 256)` from -1 to 1. `DepthScale` gives their output its metres.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from ssle_common.geometry import DEPTH_SIZE_PX, RECTIFIED_SIZE_PX
from ssle_ros.depth.model.layers import ResidualUNet, conv, decoder, encoder
from ssle_ros.depth.model.network import LatentNetwork, NetworkConfig


def shrunk(rectified: Tensor) -> Tensor:
    """uint8 `(batch, 512, 512)` as these networks take it."""
    return avg_pool2d(rectified[:, None].float(), RECTIFIED_SIZE_PX // DEPTH_SIZE_PX) / 127.5 - 1


class DepthScale(nn.Module):
    """The depths that -1 and 1 stand for, and the relative rms error on the validation frames."""

    range_m: Tensor
    relative_stddev: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("range_m", torch.tensor((0.0, 1.0)))
        self.register_buffer("relative_stddev", torch.ones(()))

    def to_metres(self, unit: Tensor) -> Tensor:
        return self.range_m[0] + (unit.float() + 1) / 2 * (self.range_m[1] - self.range_m[0])

    def to_unit(self, depth_m: Tensor) -> Tensor:
        near_m, far_m = self.range_m
        return (2 * (depth_m - near_m) / (far_m - near_m) - 1).clamp(-1, 1)


class DirectNetwork(LatentNetwork):
    """The paper's model: everything passes through both codebooks."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config, inputs=1, stem_size=3, context=False)
        fine, width, code = config.cell_width, config.widths[0], config.code_width
        self.scale = DepthScale()
        self.to_latent = conv(width, code, 1)
        # These two complete the VQ-VAEs, for training alone.
        self.image_decoder = decoder(code, fine)
        self.depth_encoder = nn.Sequential(conv(1, 2 * fine), nn.ReLU(), encoder(2 * fine, width))

    def encode_image(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The quantised latent and its loss."""
        return self.image_quantiser(self.encoder(self.stem(image)))

    def predict_latent(self, image: Tensor) -> Tensor:
        return self.to_latent(self.unet(self.embed(self.encode_image(image)[0])))

    def decode_depth(self, latent: Tensor) -> Tensor:
        return self.depth_decoder(self.depth_quantiser.quantise(latent)[0])

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Depth from -1 to 1, and the logit of a mask, which this model always passes."""
        depth = self.decode_depth(self.predict_latent(image))
        return depth, torch.ones_like(depth)


class TwoUNets(nn.Module):
    """The paper's baseline: MaskNet finds the foreground, and DepthNet its depth."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, self.scale, width = config, DepthScale(), config.widths[0]
        self.mask_net, self.depth_net = (
            nn.Sequential(
                conv(1, width), nn.ReLU(), ResidualUNet(config.widths), nn.Conv2d(width, 1, 1)
            )
            for _ in range(2)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """As `DirectNetwork.forward`."""
        return self.depth_net(image).tanh(), self.mask_net(image)


ImageNetwork = DirectNetwork | TwoUNets
