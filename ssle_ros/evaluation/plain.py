"""Depth by demodulation alone: what the phase network must beat."""

import torch
from torch import Tensor, nn

from ssle_ros.depth.model.features import Demodulator
from ssle_ros.depth.model.network import Prediction

MIN_CONTRAST = 0.1


class PlainPhase(nn.Module):
    """Stands in for the network. It takes the stripe order that is nearest to the carrier's."""

    def __init__(self) -> None:
        super().__init__()
        self.demodulator = Demodulator()

    def forward(self, samples: Tensor, cell_maps: Tensor) -> Prediction:
        _, phase, contrast = self.demodulator(samples, cell_maps)
        never, trust = (
            torch.full_like(phase, -10),
            torch.where(contrast > MIN_CONTRAST, 10.0, -10.0),
        )
        return Prediction(phase, phase, never, trust, never, contrast, phase.new_zeros(()))
