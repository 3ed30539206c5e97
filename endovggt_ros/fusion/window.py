"""The newest keyframes, which are still being refined together."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from endovggt_ros.data.clip import camera_for
from endovggt_ros.fusion.adjust import adjust
from endovggt_ros.fusion.keyframe import KNOTS, SIZE_PX, Keyframe, Surface
from endovggt_ros.fusion.links import Link, likeness, matched_link, surface_link
from endovggt_ros.fusion.locate import MIN_OVERLAP, Guess, feature_guess, locate
from endovggt_ros.fusion.sighting import Sighting
from endovggt_ros.fusion.stereo import swept, trusted
from endovggt_ros.model.estimate import Estimate
from ssle_common.geometry import Pinhole
from ssle_common.robot.poses import rescaled

WINDOW = 8
LINKED_AGES = (1, 2, 4, 7)
SWEPT_AGE, SWEPT_VIEWS = 2, 6
"""A keyframe's depth is swept once it has views on both sides."""


class Window:
    def __init__(self, first: Sighting, camera: Pinhole | None) -> None:
        """Without a calibrated `camera`, the network's guess at the focal length stands."""
        self.sightings: dict[Keyframe, Sighting] = {}
        """Oldest first."""
        self._camera, self._measured = camera, first.measured is not None
        self._links: list[Link] = []
        self.sightings[self._keyframe(first, 1.0)[0]] = first

    @property
    def usual_depth(self) -> float:
        return float(np.nanmedian(next(reversed(self.sightings)).depth()))

    def place(self, sighting: Sighting, trust_arm: bool) -> Keyframe | None:
        """Its keyframe, not yet added; None if it connects with none of ours."""
        keyframe, estimate = self._keyframe(sighting, self.usual_depth)
        if not trust_arm or (T_base_view := sighting.view.T_base_view) is None:
            return locate(keyframe, self._guesses(keyframe, sighting, estimate))
        last, told = (
            next(reversed(self.sightings)),
            replace(keyframe, T_map_view=T_base_view, T_base_view=T_base_view),
        )
        if likeness(last, told)[0] >= MIN_OVERLAP:
            return locate(told, [(T_base_view, last)])
        # The arm alone may place measured depth on new tissue, unless the images show the old.
        unmoved = [(last.T_map_view, last), feature_guess(keyframe, last)]
        return told if self._measured and not locate(keyframe, unmoved) else None

    def add(self, new: Keyframe, sighting: Sighting, mapped: Surface | None) -> None:
        """`mapped` is the map as `new` sees it. On a return, it takes out the drift."""
        earlier = list(self.sightings)
        for age in (age for age in LINKED_AGES if age <= len(earlier)):
            self._links.append(matched_link(earlier[-age], new, 1, self._measured or age == 1))
            if not self._measured:
                self._links.append(matched_link(new, earlier[-age], 1, False))
        if mapped:
            self._links.append(surface_link(new, Keyframe(mapped, new.T_map_view)))
        self.sightings[new] = sighting
        self._adjust(1 if len(self.sightings) == WINDOW else 2)
        self._sweep(list(self.sightings)[-SWEPT_AGE - 1 : -SWEPT_AGE])

    def remove(self, keyframe: Keyframe) -> None:
        """It stays in its links, and so holds the window in place."""
        del self.sightings[keyframe]
        self._links = [
            k for k in self._links if k.host in self.sightings or k.target in self.sightings
        ]

    def polish(self) -> None:
        """Match anew, now that depth and poses are better known."""
        self._sweep(list(self.sightings))
        self._links = [
            matched_link(k.host, k.target, 1, k.same_surface) if k.target.texture else k
            for k in self._links
        ]
        self._adjust(3)

    def move(self, T_new_old: np.ndarray, scale: float) -> None:
        self._links = [link for link in self._links if link.target.texture]
        linked = (end for link in self._links for end in (link.host, link.target))
        for keyframe in {*self.sightings, *linked}:
            keyframe.T_map_view = T_new_old @ rescaled(keyframe.T_map_view, scale)
            if keyframe.bend is not None:
                keyframe.bend = keyframe.bend + math.log(scale)

    def trusted(self, keyframe: Keyframe) -> Surface:
        return (
            keyframe.surface if self._measured else trusted(keyframe, self._nearest(keyframe)[:2])
        )

    def _predict(self, sighting: Sighting) -> Estimate:
        frames = [*self.sightings.values(), sighting][-WINDOW:]
        return sighting.predictor.predict([each.encoded for each in frames], newest=True)

    def _keyframe(self, sighting: Sighting, depth: float) -> tuple[Keyframe, Estimate | None]:
        """With the stripes' depth, or else the network's, scaled to this median."""
        if sighting.measured:
            return Keyframe(sighting.measured, np.eye(4), sighting.texture), None
        estimate, size = self._predict(sighting), (SIZE_PX, SIZE_PX)
        self._camera = self._camera or camera_for(SIZE_PX, estimate.half_view)
        predicted, stddev = (
            cv2.resize(estimate.depth[-1], size),
            cv2.resize(estimate.stddev[-1], size),
        )
        predicted[~sighting.view.field] = np.nan
        scaled = predicted * (depth / np.nanmedian(predicted))
        surface = Surface(self._camera, scaled, stddev / predicted)
        return Keyframe(surface, np.eye(4), sighting.texture, np.zeros(KNOTS**2)), estimate

    def _guesses(
        self, new: Keyframe, sighting: Sighting, estimate: Estimate | None
    ) -> Iterator[Guess]:
        """Cheapest first: the arm's step, no motion, features, the network's step, and a return."""
        *earlier, last = self.sightings
        then, now = self.sightings[last].view.T_base_view, sighting.view.T_base_view
        if self._measured and then is not None and now is not None:
            yield last.T_map_view @ np.linalg.inv(then) @ now, last
        yield last.T_map_view, last
        yield feature_guess(new, last)
        if sighting.predictor.loaded:  # One more guess is not worth loading it.
            estimate = estimate or self._predict(sighting)
            step = np.linalg.inv(estimate.T_first_camera[-2]) @ estimate.T_first_camera[-1]
            scale = np.nanmedian(new.depth()) / np.median(estimate.depth[-1])
            yield last.T_map_view @ rescaled(step, scale), last
        for keyframe in earlier[::3]:
            yield feature_guess(new, keyframe)

    def _adjust(self, steps: int) -> None:
        free = list(self.sightings)
        held = any(link.host not in self.sightings for link in self._links)
        held |= any(keyframe.T_base_view is not None for keyframe in free)
        adjust(self._links, free, steps, hold_first=not held)

    def _sweep(self, keyframes: list[Keyframe]) -> None:
        if len(self.sightings) > 1 and not self._measured:
            for keyframe in keyframes:
                keyframe.surface = swept(keyframe, self._nearest(keyframe)[:SWEPT_VIEWS])

    def _nearest(self, keyframe: Keyframe) -> list[Keyframe]:
        """The others, by how near they are to it in time."""
        order = list(self.sightings)
        here = order.index(keyframe)
        return sorted(order, key=lambda other: abs(order.index(other) - here))[1:]
