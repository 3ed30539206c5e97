"""What the network is asked to get right."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ssle_ros.depth.features import wrap
from ssle_ros.depth.network import COARSE_RANGE_PERIODS, Prediction
from ssle_ros.training.data import Examples

MAX_TRUSTED_ERROR_PERIODS = 0.1
MIN_SCALE_PERIODS = 0.0003
WEIGHTS = {"phase": 1.0, "coarse": 2.0, "trust": 2.0, "near": 1.0, "vq": 1.0}


def losses(prediction: Prediction, truth: Examples) -> dict[str, Tensor]:
    """The terms of `WEIGHTS`, unweighted."""
    in_view = truth.cell_maps[:, 3:] > 0
    scale = prediction.log_scale.exp() + MIN_SCALE_PERIODS
    laplace = wrap(prediction.phase - truth.disparity).abs() / scale + scale.log()
    limit = 0.9 * COARSE_RANGE_PERIODS
    coarse = (prediction.coarse - truth.disparity.clamp(-limit, limit)).abs()
    error = (prediction.disparity - truth.disparity).abs()
    right = truth.decodable & (error < MAX_TRUSTED_ERROR_PERIODS)
    return {
        "phase": _mean(laplace, truth.decodable),
        "coarse": _mean(coarse, truth.decodable),
        "trust": _mean(_cross_entropy(prediction.trust_logit, right), in_view),
        "near": _mean(_cross_entropy(prediction.near_logit, truth.too_near), in_view),
        "vq": prediction.vq_loss,
    }


def _cross_entropy(logit: Tensor, target: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logit, target.float(), reduction="none")


def _mean(values: Tensor, where: Tensor) -> Tensor:
    return torch.where(where, values, 0).sum() / where.sum().clamp(min=1)
