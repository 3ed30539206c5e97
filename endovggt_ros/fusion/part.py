"""An unbroken stretch of the sweep: a window of keyframes, and the map that they leave behind."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from endovggt_ros.data.clip import camera_for
from endovggt_ros.fusion.adjust import adjust
from endovggt_ros.fusion.keyframe import KNOTS, SIZE_PX, Keyframe, Surface
from endovggt_ros.fusion.links import Link, likeness, matched_link, surface_link
from endovggt_ros.fusion.locate import MIN_OVERLAP, Guess, feature_guess, locate
from endovggt_ros.fusion.sighting import Sighting
from endovggt_ros.fusion.stereo import swept, trusted
from endovggt_ros.fusion.surfels import Surfels
from endovggt_ros.model.predictor import Estimate
from ssle_common.arm import T_camera_scope
from ssle_common.geometry import Pinhole

WINDOW = 8
LINKED_AGES = (1, 2, 4, 7)
SWEPT_AGE, SWEPT_VIEWS, POLISHES = 2, 6, 3
"""A keyframe's depth is swept once it has views on both sides."""
USUAL_DEPTH_M = 0.08
ARM_PROOF_KEYFRAMES = 3
MIN_BASELINE_M, MIN_BASELINE_SHARE = 0.005, 0.05
"""The arm must move this far, and by this share of the depth, to fix the scale."""


@dataclass(frozen=True)
class Stop:
    """A keyframe on the camera's path."""

    name: str
    time_ns: int
    T_map_camera: np.ndarray
    """Of the raw image's optical frame."""


class Part:
    """Its frame is the robot's base if its first keyframe has an arm pose, else that keyframe's."""

    def __init__(self, first: Sighting, camera: Pinhole | None) -> None:
        """Without a calibrated `camera`, the network's guess at the focal length stands."""
        self.measured, self.on_arm = first.measured is not None, first.view.T_base_view is not None
        self.metric = self.measured
        self._camera = camera
        self._window: dict[Keyframe, Sighting] = {}
        self._links: list[Link] = []
        self._map, self._stops = Surfels(), list[Stop]()
        keyframe = self._keyframe(first, USUAL_DEPTH_M if self.on_arm else 1.0)[0]
        self._window[keyframe] = first

    def __len__(self) -> int:
        return len(self._stops) + len(self._window)

    @property
    def scale_source(self) -> str | None:
        return "stripes" if self.measured else "arm" if self.metric else None

    def add(self, sighting: Sighting) -> bool:
        """False, with nothing changed, if it does not connect with the window."""
        if self.measured != (sighting.measured is not None):
            return False
        last = next(reversed(self._window))
        keyframe, estimate = self._keyframe(sighting, float(np.nanmedian(last.depth())))
        # Where nothing can be compared, an arm that has proved right still places the view.
        proved = (
            keyframe.T_base_view is not None and self.metric and len(self) >= ARM_PROOF_KEYFRAMES
        )
        apart = proved and likeness(last, keyframe)[0] < MIN_OVERLAP
        guesses, unknown_scale = (
            self._guesses(keyframe, sighting, estimate),
            self.on_arm and not self.metric,
        )
        if not (placed := keyframe if apart else locate(keyframe, guesses, unknown_scale)):
            return False
        if len(self._window) == WINDOW:
            self._retire()
        self._link(placed, list(self._window))
        if len(self._map.points) and not self.on_arm:
            # On a return to tissue that is mapped, this takes out the drift.
            mapped = self._map.seen_from(placed.surface.camera, placed.T_map_view)
            self._links.append(surface_link(placed, Keyframe(mapped, placed.T_map_view)))
        self._window[placed] = sighting
        self._adjust(1 if len(self._window) == WINDOW else 2)
        self._sweep(list(self._window)[-SWEPT_AGE - 1 : -SWEPT_AGE])
        return True

    def polish(self) -> None:
        """Match the window anew, now that its depth and poses are better known."""
        for _ in range(POLISHES):
            self._sweep(list(self._window))
            self._links = [
                matched_link(link.host, link.target, 1, link.same_surface)
                if link.target.texture
                else link
                for link in self._links
            ]
            self._adjust(3)

    def surfels(self) -> Surfels:
        """The map, with the window as it now stands."""
        fused = self._map
        for keyframe, sighting in self._window.items():
            fused = fused.fused(self._trusted(keyframe), sighting.colors, keyframe.T_map_view)
        return fused

    def path(self) -> list[Stop]:
        return self._stops + [_stop(*each) for each in self._window.items()]

    def _predict(self, sighting: Sighting) -> Estimate:
        frames = [*self._window.values(), sighting][-WINDOW:]
        return sighting.predictor.predict([each.encoded for each in frames], newest=True)

    def _keyframe(self, sighting: Sighting, depth: float) -> tuple[Keyframe, Estimate | None]:
        """With the stripes' depth, or else the network's, scaled to this median."""
        T_base_view = sighting.view.T_base_view
        T = np.eye(4) if T_base_view is None else T_base_view
        if sighting.measured:
            return Keyframe(sighting.measured, T, sighting.texture, None, T_base_view), None
        estimate = self._predict(sighting)
        self._camera = self._camera or camera_for(SIZE_PX, estimate.half_view)
        predicted, stddev = (
            cv2.resize(m[-1], (SIZE_PX,) * 2) for m in (estimate.depth, estimate.stddev)
        )
        predicted[~sighting.view.field] = np.nan
        surface = Surface(
            self._camera, predicted * (depth / np.nanmedian(predicted)), stddev / predicted
        )
        return Keyframe(surface, T, sighting.texture, np.zeros(KNOTS**2), T_base_view), estimate

    def _guesses(
        self, new: Keyframe, sighting: Sighting, estimate: Estimate | None
    ) -> Iterator[Guess]:
        """The arm's; or else, cheapest first: no motion, features, the network's, and a return."""
        *earlier, last = self._window
        if new.T_base_view is not None:
            yield new.T_base_view, last
            return
        yield last.T_map_view, last
        yield feature_guess(new, last)
        estimate = estimate or self._predict(sighting)
        step = np.linalg.inv(estimate.T_first_camera[-2]) @ estimate.T_first_camera[-1]
        step[:3, 3] *= np.nanmedian(new.depth()) / np.median(estimate.depth[-1])
        yield last.T_map_view @ step, last
        for keyframe in earlier[::3]:
            yield feature_guess(new, keyframe)

    def _link(self, new: Keyframe, earlier: list[Keyframe]) -> None:
        for age in (age for age in LINKED_AGES if age <= len(earlier)):
            same_surface = self.measured or age == 1
            self._links.append(matched_link(earlier[-age], new, 1, same_surface))
            if not self.measured:
                self._links.append(matched_link(new, earlier[-age], 1, False))

    def _adjust(self, steps: int) -> None:
        window = list(self._window)
        adjust(self._links, window, steps, hold_first=not self.on_arm and not self._stops)
        positions_m = np.array([k.T_base_view[:3, 3] for k in window if k.T_base_view is not None])
        if len(positions_m) and not self.metric:
            baseline_m = np.linalg.norm(np.ptp(positions_m, axis=0))
            depth_m = np.nanmedian(window[-1].depth())
            self.metric = bool(baseline_m > max(MIN_BASELINE_M, MIN_BASELINE_SHARE * depth_m))

    def _sweep(self, keyframes: list[Keyframe]) -> None:
        for keyframe in keyframes if len(self._window) > 1 and not self.measured else ():
            keyframe.surface = swept(keyframe, self._nearest(keyframe)[:SWEPT_VIEWS])

    def _trusted(self, keyframe: Keyframe) -> Surface:
        return keyframe.surface if self.measured else trusted(keyframe, self._nearest(keyframe)[:2])

    def _nearest(self, keyframe: Keyframe) -> list[Keyframe]:
        """The window's other keyframes, by how near they are to it in time."""
        window = list(self._window)
        return sorted(window, key=lambda other: abs(window.index(other) - window.index(keyframe)))[
            1:
        ]

    def _retire(self) -> None:
        """The oldest keyframe joins the map, and stays in its links to hold the window in place."""
        oldest = next(iter(self._window))
        sighting = self._window[oldest]
        self._stops.append(_stop(oldest, sighting))
        if self.metric or not self.on_arm:
            self._map = self._map.fused(self._trusted(oldest), sighting.colors, oldest.T_map_view)
        del self._window[oldest]
        self._links = [k for k in self._links if k.host in self._window or k.target in self._window]


def _stop(keyframe: Keyframe, sighting: Sighting) -> Stop:
    view = sighting.view
    return Stop(view.name, view.time_ns, keyframe.T_map_view @ T_camera_scope(view.roll_rad).T)
