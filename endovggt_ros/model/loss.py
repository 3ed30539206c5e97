"""The paper's loss."""

import torch
from torch import Tensor

from endovggt_ros.model.network import Prediction
from ssle_ros.training.batches import masked_mean

ALPHA, GAMMA = 0.2, 1.0
ITERATION_DECAY = 0.6
"""Each of the camera head's earlier guesses counts this much less, as in VGGT."""


def losses(
    prediction: Prediction, depth: Tensor, cameras: Tensor, one_unit: Tensor
) -> dict[str, Tensor]:
    """Against true depth, 0 where unknown, and the true `(clips, frames, 9)` camera codes.

    `one_unit` marks the clips whose path is in their depth's unit. Of the others', only the
    shape counts.
    """
    known, error = depth > 0, prediction.depth - depth
    slopes = (
        masked_mean(error.diff(dim=axis).abs(), known.unfold(axis, 2, 1).all(-1))
        for axis in (-1, -2)
    )
    stretched = _in_our_unit(cameras, prediction.cameras[-1].detach())
    cameras = torch.where(one_unit[:, None, None], cameras, stretched)
    misses = (prediction.cameras - cameras).abs().sum(-1).mean((1, 2))
    weights = misses.new_tensor([ITERATION_DECAY**age for age in range(len(misses))]).flip(0)
    return {
        "camera": (weights * misses).sum() / weights.sum(),
        "depth": masked_mean(error**2, known),
        "uncertainty": masked_mean(uncertainty(error**2, prediction.confidence), known),
        "gradient": next(slopes) + next(slopes),
    }


def _in_our_unit(cameras: Tensor, predicted: Tensor) -> Tensor:
    """With each clip's path stretched to the predicted size."""
    true, ours = (each[..., :3].norm(dim=(1, 2), keepdim=True) for each in (cameras, predicted))
    return torch.cat((cameras[..., :3] * ours / true.clamp(min=1e-9), cameras[..., 3:]), -1)


def uncertainty(squared_error: Tensor, confidence: Tensor) -> Tensor:
    return GAMMA * squared_error * confidence - ALPHA * confidence.log()


def expected_error(confidence: Tensor) -> Tensor:
    """The error for which this confidence is the best."""
    return (ALPHA / (GAMMA * confidence)).sqrt()
