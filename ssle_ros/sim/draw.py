"""Seeded random values for a batch of scenes."""

import math

import torch
from torch import Tensor


class Draw:
    """Draws one value per scene, shaped `(batch, 1, 1)` so that it broadcasts over an image."""

    def __init__(self, seed: int, batch: int = 1, device: str = "cpu") -> None:
        self.batch, self.device = batch, device
        self._generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, low: float | Tensor, high: float | Tensor) -> Tensor:
        unit = torch.rand(self.batch, 1, 1, generator=self._generator, device=self.device)
        return low + (high - low) * unit

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def chance(self, probability: float) -> Tensor:
        """1 with this probability, else 0."""
        return (self.uniform(0, 1) < probability).float()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.batch, *shape, generator=self._generator, device=self.device)

    def noise(self, size: int, cycles: Tensor, falloff: float | Tensor) -> Tensor:
        """A `(batch, size, size)` field of unit variance.

        Its spectrum is flat up to `cycles` per side, then falls as frequency to the `-falloff`.
        """
        rows = torch.fft.fftfreq(size, 1 / size, device=self.device)
        squared = rows[:, None] ** 2 + rows[: size // 2 + 1] ** 2
        amplitude = torch.exp(-falloff / 2 * torch.log1p(squared / cycles**2)) * (squared > 0)
        spectrum = torch.view_as_complex(self.normal(size, size // 2 + 1, 2)) * amplitude
        field = torch.fft.irfft2(spectrum)
        return field / field.std((1, 2), keepdim=True)
