"""The camera's sensor: exposure, noise, gamma and 8-bit levels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ssle_ros.sim.draw import Draw


@dataclass(frozen=True)
class Sensor:
    """Each field is `(batch, 1, 1)`, and levels are shares of full scale."""

    exposure: Tensor
    """The level of a radiance of 1."""
    full_well_electrons: Tensor
    read_noise: Tensor
    gamma: Tensor
    black_level: Tensor


def random_sensor(draw: Draw) -> Sensor:
    return Sensor(
        exposure=draw.log_uniform(0.12, 0.5),
        full_well_electrons=draw.log_uniform(2000, 40000),
        read_noise=draw.log_uniform(0.0005, 0.004),
        gamma=1 - draw.uniform(0, 0.55) * draw.chance(0.5),
        black_level=draw.uniform(0, 0.05) * draw.chance(0.8),
    )


def expose(sensor: Sensor, radiance: Tensor, draw: Draw) -> Tensor:
    """Radiance `(batch, height, width)` to a uint8 image, with fresh noise."""
    signal = radiance * sensor.exposure
    variance = signal / sensor.full_well_electrons + sensor.read_noise**2
    noisy = signal + variance.sqrt() * draw.normal(*radiance.shape[1:])
    # Like a real camera's, the gamma curve has a finite slope at black.
    toe = 0.02
    curve = torch.exp(sensor.gamma * (noisy + toe).clamp(min=1e-4).log()) - toe**sensor.gamma
    level = curve / ((1 + toe) ** sensor.gamma - toe**sensor.gamma) + sensor.black_level
    return (level * 255).round().clamp(0, 255).to(torch.uint8)
