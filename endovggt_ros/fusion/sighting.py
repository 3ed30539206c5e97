"""A chosen view, with all that can be known of it alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import SIZE_PX, Surface, Texture
from endovggt_ros.fusion.on_demand import AnyPredictor
from endovggt_ros.fusion.texture import stripe_wave, texture_of, without_stripes
from endovggt_ros.fusion.views import Unusable, View
from ssle_ros.depth.estimator import DepthEstimator

if TYPE_CHECKING:
    from endovggt_ros.model.predictor import Encoded

MIN_MEASURED_SHARE = 0.1
"""Of the image."""


@dataclass(frozen=True)
class Sighting:
    view: View
    predictor: AnyPredictor
    measured: Surface | None
    """From the stripes, in metres."""
    texture: Texture
    colors: np.ndarray
    """uint8 `(SIZE_PX, SIZE_PX, 3)`, without any stripes."""
    image: np.ndarray
    """For the network."""

    @cached_property
    def encoded(self) -> "Encoded":
        return self.predictor.encode(self.image)


def sight(view: View, predictor: AnyPredictor, estimator: DepthEstimator | None) -> Sighting:
    """Raises `Unusable` if the rig's stripes show but give no depth: a guess must not stand in."""
    grey, field, wave, measured = view.small, view.field, stripe_wave(view.small), None
    if estimator:
        frame = estimator.estimate(view.grey)
        if (known := frame.depth_m > 0).mean() >= MIN_MEASURED_SHARE:
            depth_m = np.where(known, frame.depth_m, np.float32(np.nan))
            measured, field = (
                Surface(frame.camera, depth_m, frame.stddev_m / depth_m),
                field & known,
            )
            if wave is None and (expected := estimator.judge.expected_wave):
                wave = expected * len(view.grey) / SIZE_PX
        elif wave is not None:
            near = "the tissue is too near" if frame.too_near else "too little of it gives depth"
            raise Unusable(frame.problem or near)
    image = view.color()
    colors = cv2.resize(image, (SIZE_PX,) * 2, interpolation=cv2.INTER_AREA)
    if wave is not None:
        grey = without_stripes(grey, view.field, wave)
        colors = cv2.cvtColor(cv2.convertScaleAbs(grey), cv2.COLOR_GRAY2RGB)
    inside = cv2.resize(view.field.view(np.uint8), image.shape[:2], interpolation=cv2.INTER_NEAREST)
    texture = texture_of(grey, field, wave is not None)
    return Sighting(
        view, predictor, measured, texture, colors, image.clip(min=1) * inside[..., None]
    )
