"""What spoils a frame in surgery, laid over a clean one so that the network learns to doubt it.

Images are `(1, side, side)` radiance on the carrier grid, with a mean of about 1.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ssle_ros.depth.carrier import CELLS_PER_PERIOD, SAMPLES_PER_CELL
from ssle_ros.sim.draw import Draw

PERIOD = CELLS_PER_PERIOD * SAMPLES_PER_CELL
"""In samples."""


def smoke(draw: Draw, image: Tensor) -> Tensor:
    """It hides and softens the tissue, and may catch stripes of its own at another depth."""
    side = image.shape[-1]
    density = (draw.uniform(0.2, 1.2) * _cloud(draw, image, 1, 8)).exp()
    clear = (-density * draw.log_uniform(0.15, 2.5)).exp()
    phase = torch.arange(side, device=image.device) / PERIOD + draw.uniform(0, 1)
    phase = phase + draw.uniform(0, 0.4) * _cloud(draw, image, 1, 4)
    stripes = 1 + draw.uniform(0, 0.4) * draw.chance(0.4) * (math.tau * phase).sin()
    glow = draw.log_uniform(0.5, 3) * stripes
    scattered = torch.lerp(_blur(image, draw.log_uniform(0.2, 1.5)), glow, draw.uniform(0.3, 1))
    return torch.lerp(scattered, image, clear)


def pools(draw: Draw, image: Tensor) -> Tensor:
    """Blood on the tissue: dark, from specks to lakes."""
    covered = _patches(draw, image, 30, draw.log_uniform(3, 40))
    left = draw.log_uniform(0.02, 0.5) * image + draw.uniform(0, 0.2)
    return torch.lerp(image, left, covered)


def smears(draw: Draw, image: Tensor) -> Tensor:
    """Blood or fat on the lens, which dims, blurs and bends what lies behind it."""
    covered = _patches(draw, image, 8, draw.log_uniform(1.5, 12))
    steps = torch.linspace(-1, 1, image.shape[-1], device=image.device)
    bend = draw.log_uniform(0.02, 0.4) * draw.chance(0.5) * 2 * PERIOD / len(steps) * covered
    x, y = (along + bend * _cloud(draw, image, 4, 12) for along in (steps, steps[:, None]))
    bent = grid_sample(image[None], torch.stack((x, y), -1), align_corners=True)[0]
    behind = _blur(bent, draw.log_uniform(0.12, 0.8)) * draw.log_uniform(0.1, 1)
    return torch.lerp(bent, behind + draw.uniform(0, 0.3), covered)


def glare(draw: Draw, image: Tensor) -> Tensor:
    """Highlights that saturate, with their bloom and streaks."""
    spots = (_cloud(draw, image, 2, 25) - draw.uniform(1.2, 2.6)).clamp(min=0)
    spots = spots * draw.log_uniform(4, 80) * torch.where(draw.chance(0.5) > 0, image, 1)
    bloom = _blur(spots, draw.log_uniform(0.2, 2)) + _streak(draw, spots, draw.uniform(1, 8))
    return image + spots + draw.uniform(0, 1) * bloom


def motion(draw: Draw, image: Tensor) -> Tensor:
    """A straight blur. One longer than a period swaps the bright and the dark stripes."""
    return _streak(draw, image, draw.uniform(0.2, 2.6))


def spoil(draw: Draw, image: Tensor, in_view: Tensor) -> Tensor:
    """One or two of the hazards, inside the field stop."""
    spoilt = image
    for _ in range(1 + int(draw.chance(0.25))):
        hazard = (smoke, pools, smears, glare, motion, motion)[int(draw.uniform(0, 6))]
        spoilt = hazard(draw, spoilt).clamp(min=0)
    spoilt = torch.lerp(image, spoilt, in_view)
    # A camera's exposure may or may not follow.
    return spoilt * (image.mean() / spoilt.mean()) ** draw.uniform(0, 1)


def _cloud(draw: Draw, image: Tensor, low_cycles: float, high_cycles: float) -> Tensor:
    cycles = draw.log_uniform(low_cycles, high_cycles)
    return draw.noise(image.shape[-1], cycles, draw.uniform(2.5, 6))


def _patches(draw: Draw, image: Tensor, high_cycles: float, sharpness: Tensor) -> Tensor:
    return ((_cloud(draw, image, 1.5, high_cycles) - draw.uniform(-0.3, 1.5)) * sharpness).sigmoid()


def _frequencies(image: Tensor) -> tuple[Tensor, Tensor]:
    """In cycles a period: across the stripes, and along them."""
    along = torch.fft.fftfreq(image.shape[-1], 1 / PERIOD, device=image.device)
    return along[: len(along) // 2 + 1].abs(), along[:, None]


def _filter(image: Tensor, response: Tensor) -> Tensor:
    return torch.fft.irfft2(torch.fft.rfft2(image) * response)


def _blur(image: Tensor, sigma_periods: Tensor) -> Tensor:
    x, y = _frequencies(image)
    exponent = -2 * (math.pi * sigma_periods) ** 2 * (x * x + y * y)
    return _filter(image, exponent.clamp(min=-25).exp())


def _streak(draw: Draw, image: Tensor, length_periods: Tensor) -> Tensor:
    (x, y), heading = _frequencies(image), draw.uniform(0, math.pi)
    return _filter(image, torch.sinc(length_periods * (x * heading.cos() + y * heading.sin())))
