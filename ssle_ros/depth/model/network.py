"""The SSLE paper's VQ-VAE + multi-resolution residual U-Net, and our form of it that uses phase.

An encoder and a codebook give an image latent at half resolution, a U-Net turns it into a depth
latent, and a second codebook, a transposed convolution and a tanh give depth. In `PhaseNetwork`
that depth is only coarse, and picks the stripe order. Precision comes from a correction to the
demodulated phase, whose path goes around both codebooks.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic
import torch
from pydantic import Field
from torch import Tensor, nn

from ssle_common.fields import CHECKED, Integer
from ssle_ros.depth.model.features import APPEARANCE, FEATURES, Demodulator
from ssle_ros.depth.model.layers import Quantiser, ResidualUNet, conv, decoder, encoder, upsample

COARSE_RANGE_PERIODS = 4.0
Width = Annotated[Integer, Field(ge=1, le=2048)]
Codes = Annotated[Integer, Field(ge=0, le=8192)]


@pydantic.dataclasses.dataclass(frozen=True, config=CHECKED)
class NetworkConfig:
    kind: Literal["phase", "direct", "two_unets"] = "phase"
    cell_width: Width = 16
    """Of the decoders at full resolution. The encoders have twice that."""
    widths: Annotated[tuple[Width, ...], Field(min_length=2, max_length=6)] = (32, 48, 64, 96)
    """Of the U-Net's levels."""
    code_width: Width = 8
    image_codes: Codes = 64
    depth_codes: Codes = 64
    """0 leaves a latent unquantised."""


@dataclass(frozen=True)
class Prediction:
    """Maps are `(batch, 1, cells, cells)`; disparities are in stripe periods."""

    coarse: Tensor
    phase: Tensor
    """The precise disparity, but for a whole number of periods."""
    log_scale: Tensor
    """Of the Laplace distribution of the error in `phase`."""
    trust_logit: Tensor
    """That the cell shows stripes and `disparity` is nearly right."""
    near_logit: Tensor
    """That the surface is nearer than the working range."""
    contrast: Tensor
    """Of the stripes, as demodulated."""
    vq_loss: Tensor
    """Commitment and reconstruction; zero outside training."""

    @property
    def disparity(self) -> Tensor:
        return self.phase + (self.coarse - self.phase).round()


class LatentNetwork(nn.Module):
    """The layers from input to depth, which the paper's model and ours share."""

    def __init__(self, config: NetworkConfig, inputs: int, stem_size: int, context: bool) -> None:
        super().__init__()
        self.config = config
        fine, width, code = config.cell_width, config.widths[0], config.code_width
        self.stem = nn.Sequential(conv(inputs, 2 * fine, stem_size), nn.ReLU())
        self.encoder = encoder(2 * fine, width)
        self.image_quantiser = Quantiser(width, config.image_codes, code)
        self.embed = nn.Conv2d(code, width, 1)
        self.unet = ResidualUNet(config.widths, context)
        self.depth_quantiser = Quantiser(width, config.depth_codes, code)
        self.depth_decoder = decoder(code, fine)


class PhaseNetwork(LatentNetwork):
    def __init__(self, config: NetworkConfig) -> None:
        # The cue to the stripe order lies at the lit disc's edge, and every cell needs it.
        super().__init__(config, FEATURES, stem_size=1, context=True)
        fine = config.cell_width
        self.demodulator = Demodulator()
        self.image_decoder = nn.ConvTranspose2d(config.code_width, APPEARANCE.stop, 2, 2)
        self.to_cells = conv(config.widths[0], fine, 1)
        self.skip = conv(2 * fine, fine, 1)
        self.head = nn.Sequential(nn.ReLU(), conv(fine, fine), nn.ReLU())
        self.output = nn.Conv2d(fine, 4, 3, padding=1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.depth_decoder.get_parameter("2.weight"))

    def forward(self, samples: Tensor, cell_maps: Tensor) -> Prediction:
        """Takes the arguments of `Demodulator.forward`; `cells` is a multiple of 8."""
        with torch.autocast(samples.device.type, enabled=False):
            features, plain_phase, contrast = self.demodulator(samples, cell_maps)
        if self.training:  # Backward passes are much faster in this layout.
            features = features.contiguous(memory_format=torch.channels_last)
        detail = self.stem(features)
        encoded = self.encoder(detail)
        image_latent, image_loss = self.image_quantiser(encoded)
        decoded = self.unet(encoded + self.embed(image_latent))
        depth_latent, depth_loss = self.depth_quantiser(decoded)
        coarse = COARSE_RANGE_PERIODS * self.depth_decoder(depth_latent).float()

        fine = self.head(self.skip(detail) + upsample(self.to_cells(decoded), detail))
        correction, log_scale, trust, near = self.output(fine).float().split(1, 1)
        vq_loss = image_loss + depth_loss
        if self.training:
            error = self.image_decoder(image_latent) - features[:, APPEARANCE]
            vq_loss = vq_loss + 0.1 * error.abs().mean()
        phase = plain_phase + 0.02 * correction
        return Prediction(coarse, phase, log_scale - 5, 2 * trust, 2 * near, contrast, vq_loss)
