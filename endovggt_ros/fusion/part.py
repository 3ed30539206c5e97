"""An unbroken stretch of the sweep: its window, the map that this leaves behind, and its frame."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import reduce

import numpy as np

from endovggt_ros.fusion.arm_fit import fit_arm
from endovggt_ros.fusion.keyframe import Keyframe
from endovggt_ros.fusion.sighting import Sighting
from endovggt_ros.fusion.surfels import Surfels
from endovggt_ros.fusion.window import WINDOW, Window
from ssle_common.geometry import Pinhole
from ssle_common.robot.arm import T_camera_scope
from ssle_common.robot.poses import rescaled

POLISHES = 3


class ArmState(Enum):
    ABSENT = "there are no arm poses"
    UNPROVED = "the arm has hardly moved the lens"
    DISPUTED = "the arm's poses disagree with the images: check their frame, unit, order and clock"
    PROVED = "the arm's poses agree with the images"


@dataclass(frozen=True)
class Stop:
    """A keyframe on the camera's path."""

    name: str
    time_ns: int
    T_map_camera: np.ndarray
    """Of the raw image's optical frame."""


class Part:
    """The images alone place the keyframes, until the arm's poses are seen to agree with them."""

    def __init__(self, first: Sighting, camera: Pinhole | None) -> None:
        self.measured, self.arm, self.in_base_frame = (
            first.measured is not None,
            ArmState.ABSENT,
            False,
        )
        self._window, self._map, self._stops = Window(first, camera), Surfels(), list[Stop]()
        self._follow_arm()

    def __len__(self) -> int:
        return len(self._stops) + len(self._window.sightings)

    @property
    def scale_source(self) -> str | None:
        return "stripes" if self.measured else "arm" if self.arm is ArmState.PROVED else None

    @property
    def notice(self) -> str | None:
        """What keeps it from being in metres, or in the frame of an arm that has poses."""
        if not self.scale_source:
            return f"the scale is unknown: no stripes give depth, and {self.arm.value}"
        return self.arm.value if self.arm is ArmState.DISPUTED else None

    def add(self, sighting: Sighting) -> bool:
        """False, with nothing changed, if it does not connect with the window."""
        window = self._window
        if self.measured != (sighting.measured is not None):
            return False
        if not (new := window.place(sighting, trust_arm=self.arm is ArmState.PROVED)):
            return False
        if len(window.sightings) == WINDOW:
            oldest = next(iter(window.sightings))
            self._map = self._fused(self._map, oldest)
            self._stops.append(self._stop(oldest))
            window.remove(oldest)
        anchored = len(self._map.points) and new.T_base_view is None
        window.add(
            new,
            sighting,
            self._map.seen_from(new.surface.camera, new.T_map_view) if anchored else None,
        )
        self._follow_arm()
        return True

    def polish(self) -> None:
        for _ in range(POLISHES):
            self._window.polish()
            self._follow_arm()

    def surfels(self) -> Surfels:
        """The map, with the window as it now stands."""
        return reduce(self._fused, self._window.sightings, self._map)

    def path(self) -> list[Stop]:
        return self._stops + [self._stop(keyframe) for keyframe in self._window.sightings]

    def _follow_arm(self) -> None:
        """Move everything into the base frame, and to its scale, as far as the arm is borne out."""
        told = {
            k: T for k, s in self._window.sightings.items() if (T := s.view.T_base_view) is not None
        }
        if self.arm is ArmState.PROVED or not told:
            return
        depth = None if self.measured else self._window.usual_depth
        fit = fit_arm(np.array([k.T_map_view for k in told]), np.array([*told.values()]), depth)
        # Any poses agree with a scope that stands still.
        agrees = fit.agrees and (fit.decisive or self.arm is not ArmState.DISPUTED)
        self.arm = ArmState.UNPROVED if agrees else ArmState.DISPUTED
        self.in_base_frame = agrees and (self.measured or fit.decisive)
        if not self.in_base_frame:
            return
        T, scale = fit.T_base_map, fit.scale
        self._window.move(T, scale)
        self._map = self._map.moved(T, scale)
        self._stops = [
            replace(s, T_map_camera=T @ rescaled(s.T_map_camera, scale)) for s in self._stops
        ]
        if fit.decisive:
            self.arm = ArmState.PROVED
            for keyframe, T_base_view in told.items():
                keyframe.T_base_view = T_base_view

    def _fused(self, surfels: Surfels, keyframe: Keyframe) -> Surfels:
        colors = self._window.sightings[keyframe].colors
        return surfels.fused(self._window.trusted(keyframe), colors, keyframe.T_map_view)

    def _stop(self, keyframe: Keyframe) -> Stop:
        view = self._window.sightings[keyframe].view
        return Stop(view.name, view.time_ns, keyframe.T_map_view @ T_camera_scope(view.roll_rad).T)
