"""Quadrature demodulation on the carrier grid, and the network's input. Nothing here is learnt."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from ssle_ros.depth.carrier import CELLS_PER_PERIOD, SAMPLES_PER_CELL

FEATURES = 32
APPEARANCE = slice(0, 4)
"""The features that the image VQ-VAE learns to reconstruct."""


def wrap(periods: Tensor) -> Tensor:
    """To the nearest equal phase between -0.5 and 0.5."""
    return periods - periods.round()


class Demodulator(nn.Module):
    """Samples to each cell's plain phase, and to features relative to that phase."""

    within_cell: Tensor
    wide: Tensor
    narrow: Tensor

    def __init__(self) -> None:
        super().__init__()
        offsets = torch.arange(SAMPLES_PER_CELL) - (SAMPLES_PER_CELL - 1) / 2
        angles = (math.tau * offsets / SAMPLES_PER_CELL / CELLS_PER_PERIOD).repeat(SAMPLES_PER_CELL)
        within_cell = torch.stack((angles.cos(), angles.sin())) / len(angles)
        self.register_buffer("within_cell", within_cell[..., None, None], persistent=False)
        # Across the stripes both windows span whole periods, which cancels every harmonic.
        for name, along, across in (
            ("wide", [1.0, 3, 4, 3, 1], [1.0, 2, 3, 4, 3, 2, 1]),
            ("narrow", [1.0, 2, 1], [1.0, 2, 2, 2, 1]),
        ):
            window = torch.outer(torch.tensor(along), torch.tensor(across))
            self.register_buffer(name, window / window.sum(), persistent=False)

    def forward(self, samples: Tensor, cell_maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`samples` is `(batch, 9, cells, cells)`: each cell's, row by row, from 0 to 1.

        Returns `(batch, FEATURES, cells, cells)`; the disparity wrapped to ±0.5 periods; and
        about the stripes' Michelson contrast.
        """
        carrier, disc, disc_slope, stop = cell_maps.split(1, 1)
        level = samples.mean(1, keepdim=True)
        frame_level = level.mean((2, 3), keepdim=True) + 0.01
        # In logarithms, albedo and exposure are offsets, and gamma is only a gain.
        log = (samples / frame_level + 0.15).log()
        brightness = _smooth(log.mean(1, keepdim=True), self.wide)
        ripple = log - brightness

        even, odd = conv2d(ripple, self.within_cell).split(1, 1)
        cos, sin = (math.tau * carrier).cos(), (math.tau * carrier).sin()
        phasor = torch.cat((even * sin + odd * cos, even * cos - odd * sin), 1)
        real, imaginary = _smooth(phasor, self.wide).split(1, 1)
        real = real + 1e-7
        phase = torch.atan2(imaginary, real) / math.tau
        amplitude = (real * real + imaginary * imaginary).sqrt()
        phase_cos, phase_sin = real / (amplitude + 1e-9), imaginary / (amplitude + 1e-9)
        gain = 1 / (amplitude + 0.02)

        def relative(other: Tensor) -> Tensor:
            a, b = (other * gain).split(1, 1)
            return torch.cat((a * phase_cos + b * phase_sin, b * phase_cos - a * phase_sin), 1)

        stripe_cos, stripe_sin = (
            cos * phase_cos - sin * phase_sin,
            sin * phase_cos + cos * phase_sin,
        )
        residual = ripple.mean(1, keepdim=True) * gain / 2 - stripe_sin
        narrow_real, narrow_imaginary = relative(_smooth(phasor, self.narrow)).split(1, 1)
        edge = (disc + disc_slope * phase).clamp(-2, 2)
        features = (
            brightness,
            (amplitude + 0.01).log() / 2 + 1,
            phase_cos,
            phase_sin,
            2 * phase,
            ripple * (gain / 2),
            stripe_cos,
            stripe_sin,
            relative(phasor),
            3 * residual * stripe_cos,
            3 * residual * stripe_sin,
            3 * (narrow_real - 1),
            12 * narrow_imaginary,
            *((25 * wrap(step)).clamp(-3, 3) for step in _central_steps(phase)),
            *(4 * step for step in _central_steps(brightness)),
            2 * samples.amax(1, keepdim=True) - 1,
            edge,
            disc.clamp(-3, 3) / 2,
            disc_slope,
            (2 - edge.abs()) * disc_slope * (gain / 10).clamp(max=2),
            stop.clamp(-1, 1),
        )
        return torch.cat(features, 1).clamp(-4, 4), phase, 2 * amplitude


def _smooth(maps: Tensor, window: Tensor) -> Tensor:
    channels, (rows, columns) = maps.shape[1], window.shape
    kernel = window.expand(channels, 1, rows, columns)
    return conv2d(maps, kernel, padding=(rows // 2, columns // 2), groups=channels)


def _central_steps(image: Tensor) -> tuple[Tensor, Tensor]:
    padded = pad(image, (1, 1, 1, 1))
    return (
        padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2],
        padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1],
    )
