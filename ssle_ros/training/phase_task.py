"""What the phase network is asked to get right, and on which frames."""

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ssle_ros.depth.model.features import wrap
from ssle_ros.depth.model.network import COARSE_RANGE_PERIODS, PhaseNetwork
from ssle_ros.training.batches import Cells, Source, masked_mean
from ssle_ros.training.trainer import Stage, Task

MAX_TRUSTED_ERROR_PERIODS = 0.05
MIN_SCALE_PERIODS = 0.0003


def phase_task(
    network: PhaseNetwork, training: list[Source[Cells]], validation: list[Source[Cells]]
) -> Task:
    """Each step draws from one source, and all are equally likely."""

    def batch(rng: np.random.Generator, count: int) -> Cells:
        return training[rng.integers(len(training))].batch(rng, count)

    def validate() -> float:
        def score(source: Source[Cells]) -> float:
            # The likelihood is unbounded, so under a mean one spoilt frame would pick the weights.
            totals = [float(sum(losses(network, batch).values())) for batch in source.whole()]
            return float(np.median(totals))

        return float(np.mean([score(source) for source in validation]))

    stage = Stage("depth", 1.0, [network], lambda truth, _: losses(network, truth))
    return Task(network, [stage], max(map(len, training)), batch, validate)


def losses(network: PhaseNetwork, truth: Cells) -> dict[str, Tensor]:
    prediction = network(truth.samples, truth.cell_maps)
    scale = prediction.log_scale.exp() + MIN_SCALE_PERIODS
    laplace = wrap(prediction.phase - truth.disparity).abs() / scale + scale.log()
    limit = 0.9 * COARSE_RANGE_PERIODS
    coarse = (prediction.coarse - truth.disparity.clamp(-limit, limit)).abs()
    error = (prediction.disparity - truth.disparity).abs()
    right = truth.decodable & (error < MAX_TRUSTED_ERROR_PERIODS)
    return {
        "phase": masked_mean(laplace, truth.decodable),
        "coarse": 2 * masked_mean(coarse, truth.decodable),
        "trust": 2 * masked_mean(_cross_entropy(prediction.trust_logit, right), truth.known),
        "near": masked_mean(_cross_entropy(prediction.near_logit, truth.too_near), truth.known),
        "vq": prediction.vq_loss,
    }


def _cross_entropy(logit: Tensor, target: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logit, target.float(), reduction="none")
