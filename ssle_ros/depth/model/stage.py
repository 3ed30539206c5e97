"""The whole depth stage as one module: rectified image and rig maps in, metres out."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from ssle_ros.depth.model.direct import ImageNetwork, shrunk
from ssle_ros.depth.model.network import Prediction

MIN_TRUST = 0.95
MIN_CONTRAST = 0.04
"""Fainter stripes may be a blur's ringing, which has its phase reversed."""
TRACKER_STDDEV_PERIODS = 0.0015
"""The network trains on exact poses, so the tracker's typical error is added here."""
MAX_ORDER_GAP_PERIODS = 0.35
"""Coarse and precise disparity that differ by more leave the stripe order in doubt."""
MAX_STEP_PERIODS = 0.12
"""Neighbouring cells that differ by more are two surfaces, with nothing in between."""
MAX_RELATIVE_STDDEV = 0.012
"""A pixel whose standard deviation is a larger share of its depth is a hole."""


class DepthStage(nn.Module):
    """Around an `ImageNetwork`, or a network that gives a `Prediction` on the carrier grid."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        image: Tensor,
        sample_index: Tensor,
        sample_weight: Tensor,
        cell_maps: Tensor,
        pixel_index: Tensor,
        pixel_weight: Tensor,
        inverse_depth: Tensor,
        working_range_m: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """`image` is uint8 `(512, 512)`, and the rest are the fields of `RigMaps`.

        Returns depth and its standard deviation, each `(256, 256)` in metres. Both are NaN where
        unknown, and depth is -Inf where the surface is too near.
        """
        image = image.float()  # TensorRT can do nothing else with uint8.
        if isinstance(self.network, ImageNetwork):
            in_view = look_up(cell_maps[:, 3], pixel_index, pixel_weight)[0] > 0
            return _regress(self.network, image, in_view, working_range_m)

        samples = look_up(image, sample_index, sample_weight)[None] / 255
        cells = _grade(self.network(samples, cell_maps), in_view=cell_maps[:, 3:] > 0)
        disparity, spread, status = (look_up(maps, pixel_index, pixel_weight)[0] for maps in cells)

        constant, slope, curvature = inverse_depth
        depth_m = (constant + disparity * (slope + disparity * curvature)).reciprocal()
        relative_stddev = spread * slope * depth_m
        measured = (status > 0.999) & (depth_m > 0) & (relative_stddev < MAX_RELATIVE_STDDEV)
        return _report(depth_m, relative_stddev, measured, status < -0.5, working_range_m)


def _regress(
    network: ImageNetwork, image: Tensor, in_view: Tensor, range_m: Tensor
) -> tuple[Tensor, Tensor]:
    unit, mask_logit = (maps[0, 0] for maps in network(shrunk(image[None])))
    depth_m, measured = network.scale.to_metres(unit), in_view & (mask_logit > 0)
    nowhere = torch.zeros_like(measured)
    return _report(depth_m, network.scale.relative_stddev, measured, nowhere, range_m)


def _report(
    depth_m: Tensor, relative_stddev: Tensor, measured: Tensor, too_near: Tensor, range_m: Tensor
) -> tuple[Tensor, Tensor]:
    too_near = too_near | (measured & (depth_m < range_m[0]))
    depth_m = torch.where(measured & ~too_near & (depth_m <= range_m[1]), depth_m, math.nan)
    return torch.where(too_near, -math.inf, depth_m), relative_stddev * depth_m


def look_up(maps: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    corners = maps.flatten().gather(0, index.flatten())
    # ONNX Runtime sums faster by a matrix product than by a reduction.
    total = weight.new_ones(1, 4) @ (corners * weight.flatten()).reshape(4, -1)
    return total.reshape(weight.shape[1:])


def _grade(prediction: Prediction, in_view: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's disparity, its standard deviation, and 1 for trusted, -1 for too near or 0."""
    disparity = prediction.disparity
    trusted = (
        (prediction.trust_logit > math.log(MIN_TRUST / (1 - MIN_TRUST)))
        & ((prediction.coarse - disparity).abs() < MAX_ORDER_GAP_PERIODS)
        & (prediction.contrast > MIN_CONTRAST)
        & in_view
    )
    nearest_neighbour = max_pool2d(torch.where(trusted, disparity, -10.0), 3, 1, 1)
    trusted = trusted & (nearest_neighbour - disparity < MAX_STEP_PERIODS)
    too_near = (prediction.near_logit > 0) & in_view & ~trusted
    spread = (2 * (2 * prediction.log_scale).exp() + TRACKER_STDDEV_PERIODS**2).sqrt()
    return disparity, spread, trusted.float() - too_near.float()
