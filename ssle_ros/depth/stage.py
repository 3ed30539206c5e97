"""The whole depth stage as one module: rectified image and rig maps in, metres out."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, max_pool2d

from ssle_ros.depth.network import DepthNetwork

MIN_TRUST = 0.95
MAX_ORDER_GAP_PERIODS = 0.35
"""Coarse and precise disparity that differ by more leave the stripe order in doubt."""
MAX_STEP_PERIODS = 0.12
"""Neighbouring cells that differ by more are two surfaces, with nothing in between."""
MAX_RELATIVE_STDDEV = 0.015
"""A pixel whose standard deviation is a larger share of its depth is a hole."""


class DepthStage(nn.Module):
    def __init__(self, network: DepthNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        image: Tensor,
        sample_grid: Tensor,
        cell_maps: Tensor,
        depth_grid: Tensor,
        inverse_depth: Tensor,
        working_range_m: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """`image` is uint8 `(1, 1, 512, 512)`, and the rest are the fields of `RigMaps`.

        Returns depth and its standard deviation, each `(1, 1, 256, 256)` in metres. Both are NaN
        where unknown, and depth is -Inf where the surface is too near.
        """
        samples = grid_sample(image.float(), sample_grid, align_corners=False) / 255
        prediction = self.network(samples, cell_maps)
        cells = prediction.disparity
        in_view = cell_maps[:, 3:] > 0
        trusted = (
            (prediction.trust_logit > math.log(MIN_TRUST / (1 - MIN_TRUST)))
            & ((prediction.coarse - cells).abs() < MAX_ORDER_GAP_PERIODS)
            & in_view
        )
        nearest_neighbour = max_pool2d(torch.where(trusted, cells, -10.0), 3, 1, 1)
        trusted = trusted & (nearest_neighbour - cells < MAX_STEP_PERIODS)

        # Interpolation yields zeros off the grid, so precision, not spread, marks a usable cell.
        spread = torch.where(trusted, math.sqrt(2) * prediction.log_scale.exp(), 0.0)
        status = trusted.float() - ((prediction.near_logit > 0) & in_view & ~trusted).float()
        maps = torch.cat((cells, spread, status), 1)
        disparity, spread, status = grid_sample(maps, depth_grid, align_corners=False).split(1, 1)

        constant, slope, curvature = inverse_depth.split(1, 1)
        depth_m = 1 / (constant + disparity * (slope + disparity * curvature))
        stddev_m = spread * slope * depth_m * depth_m
        measured = (status > 0.999) & (depth_m > 0) & (stddev_m < MAX_RELATIVE_STDDEV * depth_m)
        too_near = (status < -0.5) | (measured & (depth_m < working_range_m[0]))
        valid = measured & ~too_near & (depth_m <= working_range_m[1])
        unknown = torch.where(too_near, -math.inf, math.nan)
        return torch.where(valid, depth_m, unknown), torch.where(valid, stddev_m, math.nan)
