"""Training data from sets, in the form that each kind of network takes."""

from collections.abc import Callable, Iterator
from typing import Generic

import cv2
import numpy as np
import torch

from ssle_common.geometry import DEPTH_SIZE_PX, Pinhole
from ssle_common.rig import Rig
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.model.direct import shrunk
from ssle_ros.depth.model.stage import look_up
from ssle_ros.reference.pairs import Pair
from ssle_ros.training.batches import Cells, Images, Kind


class RecordedFrames(Generic[Kind]):
    def __init__(self, pairs: list[Pair], convert: Callable[[Pair], Kind], device: str) -> None:
        self._pairs, self._convert, self._device = pairs, convert, device

    def __len__(self) -> int:
        return len(self._pairs)

    def batch(self, rng: np.random.Generator, count: int) -> Kind:
        chosen = rng.choice(len(self), count, replace=count > len(self))
        parts = [self._convert(self._pairs[index]) for index in chosen]
        return parts[0].join(parts).to(self._device)

    def whole(self) -> Iterator[Kind]:
        return (self._convert(pair).to(self._device) for pair in self._pairs)


def as_images(pair: Pair) -> Images:
    depth_m = torch.from_numpy(pair.depth_m)[None, None]
    return Images(shrunk(torch.from_numpy(pair.rectified)[None]), depth_m.nan_to_num(), depth_m > 0)


def as_cells(rig: Rig) -> Callable[[Pair], Cells]:
    carrier = Carrier(rig)
    maps, rays = carrier.maps(), carrier.rays(1)
    index, weight, cell_maps = map(
        torch.tensor, (maps.sample_index, maps.sample_weight, maps.cell_maps)
    )
    _, disc, disc_slope, stop = cell_maps.split(1, 1)
    pixels = Pinhole.covering(rig.lens, DEPTH_SIZE_PX).lens_pixels(*rays)

    def convert(pair: Pair) -> Cells:
        depth_m = cv2.remap(pair.depth_m, *pixels, cv2.INTER_LINEAR, borderValue=np.nan)
        disparity = torch.tensor(carrier.disparity(rays, depth_m)).float()[None, None]
        known = disparity.isfinite() & (stop > 0)
        # The reference knows no shadows. There, the error itself teaches the network to doubt.
        lit = known & (disc + disc_slope * disparity > 0)
        too_near = lit & torch.from_numpy(depth_m < rig.working_range_m[0])
        samples = look_up(torch.from_numpy(pair.rectified).float(), index, weight)[None] / 255
        return Cells(samples, cell_maps, disparity.nan_to_num(), known, lit, too_near)

    return convert
