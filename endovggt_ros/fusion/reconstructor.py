"""Views in, clouds out: what the node and `ssle reconstruct` share."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from endovggt_ros.fusion.chooser import Chooser
from endovggt_ros.fusion.keyframe import SIZE_PX
from endovggt_ros.fusion.on_demand import AnyPredictor
from endovggt_ros.fusion.part import ArmState, Part
from endovggt_ros.fusion.result import Reconstruction
from endovggt_ros.fusion.sighting import sight
from endovggt_ros.fusion.views import Unusable, View
from endovggt_ros.fusion.window import WINDOW
from ssle_common.geometry import Pinhole
from ssle_common.rig import Optics, Rig
from ssle_ros.depth.estimator import DepthEstimator

USUAL_STEP, FIRST_STEP, SMALLEST_STEP = 0.035, 0.01, 0.004
"""Between keyframes, as a share of the image's width: in a sequence; until its window is full; and
for its last frame, or for image files, which are already a choice."""
REFRESH_NS = 2 * 10**9
"""The stripes can tell that tissue has moved when the image hardly does."""
NEW_PART_KEYFRAMES = 3
MIN_FIELD_SHARE, MIN_LEVEL = 0.1, 6


@dataclass(frozen=True)
class Outcome:
    """What one view did."""

    keyframe: bool = False
    """The current part has changed."""
    ended: Part | None = None
    """The part that has just given way to a new one."""


class Reconstructor:
    """Strays are held aside. Once a few connect with each other, the scene has changed."""

    def __init__(
        self,
        predictor: AnyPredictor,
        optics: Optics | None = None,
        is_sequence: bool = True,
        depth_model: Path | None = None,
    ) -> None:
        self._predictor, self._is_sequence = predictor, is_sequence
        self._camera = Pinhole.covering(optics.lens, SIZE_PX) if optics else None
        self._estimator = DepthEstimator(optics, depth_model) if isinstance(optics, Rig) else None
        self.reset()

    def reset(self) -> None:
        self.part: Part | None = None
        self._strays: Part | None = None
        self._chooser = Chooser()
        self._chosen_ns = 0
        self._passed: View | None = None

    def add(self, view: View) -> Outcome:
        """Raises `Unusable` for a view with nothing to reconstruct, and for a stray."""
        levels = view.small[view.field]
        if view.field.mean() < MIN_FIELD_SHARE or levels.mean() < MIN_LEVEL:
            raise Unusable("the frame is dark, or the tracker has no lock on the scope")
        if levels.std() < 1:
            raise Unusable("the frame is blank")
        if not self._chooser.wants(view, self._step(view)):
            self._passed = view
            return Outcome()
        return self._take(view)

    @property
    def lost(self) -> bool:
        """The last keyframe did not connect with the current part."""
        return self._strays is not None

    def result(self) -> Reconstruction | None:
        return Reconstruction.of(self.part) if self.part else None

    def finish(self) -> list[Part]:
        """At the end of the input: the parts that are still open."""
        ended = []
        if self._passed and self._chooser.wants(self._passed, SMALLEST_STEP):
            with suppress(Unusable):
                ended.append(self._take(self._passed).ended)
        return [part for part in (*ended, self.part, self._strays) if part]

    def _step(self, view: View) -> float:
        newest = self._strays or self.part
        if newest is None or (view.T_base_view is not None and newest.arm is ArmState.ABSENT):
            return 0.0
        if not self._is_sequence:
            return SMALLEST_STEP
        if (newest.measured or self.lost) and abs(view.time_ns - self._chosen_ns) > REFRESH_NS:
            return 0.0
        return FIRST_STEP if len(newest) < WINDOW else USUAL_STEP

    def _take(self, view: View) -> Outcome:
        self._chosen_ns, self._passed = view.time_ns, None
        sighting = sight(view, self._predictor, self._estimator)
        if self.part is None:
            self.part = Part(sighting, self._camera)
        elif not self.part.add(sighting):
            if not (self._strays and self._strays.add(sighting)):
                self._strays = Part(sighting, self._camera)
            if len(self._strays) < NEW_PART_KEYFRAMES:
                at = ", at the arm's pose" if self.part.arm is ArmState.PROVED else ""
                raise Unusable(f"it does not connect with the frames before it{at}")
            ended, self.part, self._strays = self.part, self._strays, None
            return Outcome(keyframe=True, ended=ended)
        self._strays = None
        return Outcome(keyframe=True)
