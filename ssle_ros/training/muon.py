"""The Muon optimiser for convolutions. torch's own takes only 2-D weights, in bfloat16."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95


class Muon:
    """Nesterov momentum whose step, seen as a matrix, is made nearly orthogonal."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        self._velocities = {weight: torch.zeros_like(weight) for weight in weights}
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for weight, velocity in self._velocities.items():
            if weight.grad is not None:
                velocity.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonalise(weight.grad.lerp(velocity, MOMENTUM).flatten(1))
                weight.mul_(1 - learning_rate * self._weight_decay)
                weight.sub_(update.reshape(weight.shape), alpha=learning_rate)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, with Keller Jordan's coefficients."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
