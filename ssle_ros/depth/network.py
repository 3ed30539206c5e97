"""The compact VQ-VAE + multi-resolution residual U-Net.

As in the SSLE paper, an encoder and a codebook give an image latent at half resolution, a
four-level U-Net turns it into a depth latent, and a second codebook, a transposed convolution and
a tanh give depth. That depth is only coarse, and picks the stripe order. Precision comes from a
correction to the demodulated phase, whose path goes around both codebooks.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, normalize, relu

from ssle_ros.depth.features import APPEARANCE, FEATURES, Demodulator

COARSE_RANGE_PERIODS = 4.0


@dataclass(frozen=True)
class NetworkConfig:
    cell_width: int = 16
    widths: tuple[int, ...] = (32, 48, 64, 96)
    """Of the U-Net's levels."""
    code_width: int = 8
    image_codes: int = 64
    depth_codes: int = 64


@dataclass(frozen=True)
class Prediction:
    """Maps are `(batch, 1, cells, cells)`; disparities are in stripe periods."""

    coarse: Tensor
    phase: Tensor
    """The precise disparity, but for a whole number of periods."""
    log_scale: Tensor
    """Of the Laplace distribution of the error in `phase`."""
    trust_logit: Tensor
    """That the cell shows stripes and `disparity` has the right order."""
    near_logit: Tensor
    """That the surface is nearer than the working range."""
    contrast: Tensor
    """Of the stripes, as demodulated."""
    vq_loss: Tensor
    """Commitment and reconstruction; zero outside training."""

    @property
    def disparity(self) -> Tensor:
        return self.phase + (self.coarse - self.phase).round()


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _upsample(maps: Tensor, like: Tensor) -> Tensor:
    return interpolate(maps, like.shape[2:], mode="bilinear", align_corners=False)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, maps: Tensor) -> Tensor:
        return relu(maps + self.second(relu(self.first(maps))))


class Quantiser(nn.Module):
    """Nearest-code lookup on the unit sphere, which keeps a small codebook in use."""

    def __init__(self, width: int, codes: int, code_width: int) -> None:
        super().__init__()
        self.project = _conv(width, code_width, 1)
        self.codebook = nn.Parameter(torch.randn(codes, code_width))

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The quantised latent, and its codebook and commitment loss."""
        latent = self.project(maps).permute(0, 2, 3, 1)
        codes = normalize(self.codebook, dim=1)
        nearest = nn.functional.embedding((latent.detach() @ codes.detach().T).argmax(-1), codes)
        if not self.training:
            return nearest.permute(0, 3, 1, 2), maps.new_zeros(())
        latent = normalize(latent, dim=-1)
        loss = (nearest - latent.detach()).square() + 0.25 * (latent - nearest.detach()).square()
        straight_through = latent + (nearest - latent).detach()
        return straight_through.permute(0, 3, 1, 2), loss.mean()


class ResidualUNet(nn.Module):
    """Max-pooling down, bilinear up, skips, and a residual branch from every level."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(
            nn.Sequential(_conv(a, b, 1), nn.ReLU(), Residual(b)) for a, b in pairs
        )
        self.narrow = nn.ModuleList(_conv(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(Residual(a) for a, _ in pairs)
        self.branch = nn.ModuleList(nn.Conv2d(b, widths[0], 1) for _, b in pairs[1:])
        self.context = nn.Sequential(
            nn.Conv2d(widths[-1], widths[-1], 1), nn.ReLU(), nn.Conv2d(widths[-1], widths[-1], 1)
        )
        self.bottom = Residual(widths[-1])

    def forward(self, maps: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(maps)
            maps = down(max_pool2d(maps, 2, ceil_mode=True))
        # The cue to the stripe order lies at the lit disc's edge, and every cell needs it.
        maps = self.bottom(maps + self.context(maps.mean((2, 3), keepdim=True)))
        branch: Tensor | float = 0.0
        for level in range(len(skips) - 1, 0, -1):
            skip = skips[level]
            branch = _upsample(branch + self.branch[level - 1](maps), skip)
            maps = self.up[level](skip + _upsample(self.narrow[level](maps), skip))
        return self.up[0](skips[0] + _upsample(self.narrow[0](maps) + branch, skips[0]))


class DepthNetwork(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        fine, width, code = config.cell_width, config.widths[0], config.code_width
        self.demodulator = Demodulator()
        self.stem = nn.Sequential(_conv(FEATURES, 2 * fine, 1), nn.ReLU())
        self.encoder = nn.Sequential(_conv(2 * fine, width, 3, 2), nn.ReLU(), Residual(width))
        self.image_quantiser = Quantiser(width, config.image_codes, code)
        self.image_decoder = nn.ConvTranspose2d(code, APPEARANCE.stop, 2, 2)
        self.embed = nn.Conv2d(code, width, 1)
        self.unet = ResidualUNet(config.widths)
        self.depth_quantiser = Quantiser(width, config.depth_codes, code)
        self.depth_decoder = nn.Sequential(
            _conv(code, fine), nn.ReLU(), nn.ConvTranspose2d(fine, 1, 2, 2), nn.Tanh()
        )
        self.to_cells = _conv(width, fine, 1)
        self.skip = _conv(2 * fine, fine, 1)
        self.head = nn.Sequential(nn.ReLU(), _conv(fine, fine), nn.ReLU())
        self.output = nn.Conv2d(fine, 4, 3, padding=1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.depth_decoder.get_parameter("2.weight"))

    def forward(self, samples: Tensor, cell_maps: Tensor) -> Prediction:
        """Takes the arguments of `Demodulator.forward`; `cells` is a multiple of 8."""
        features, plain_phase, contrast = self.demodulator(samples, cell_maps)
        if self.training:  # Backward passes are much faster in this layout.
            features = features.contiguous(memory_format=torch.channels_last)
        detail = self.stem(features)
        encoded = self.encoder(detail)
        image_latent, image_loss = self.image_quantiser(encoded)
        decoded = self.unet(encoded + self.embed(image_latent))
        depth_latent, depth_loss = self.depth_quantiser(decoded)
        coarse = COARSE_RANGE_PERIODS * self.depth_decoder(depth_latent)

        fine = self.head(self.skip(detail) + _upsample(self.to_cells(decoded), detail))
        correction, log_scale, trust, near = self.output(fine).split(1, 1)
        vq_loss = image_loss + depth_loss
        if self.training:
            error = self.image_decoder(image_latent) - features[:, APPEARANCE]
            vq_loss = vq_loss + 0.1 * error.abs().mean()
        phase = plain_phase + 0.02 * correction
        return Prediction(coarse, phase, log_scale - 5, 2 * trust, 2 * near, contrast, vq_loss)
