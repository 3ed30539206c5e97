"""Whether the mounted scope is the one that its descriptor describes, and is seated as it was.

This is the patent's cascade. A scope that turns about another point than its Q is at fault. If its
boundary has also changed shape, it is badly seated; if not, it is another lens. A changed shape
needs no turn to show, and is reported at once.
"""

import math
from collections import deque
from collections.abc import Sequence
from enum import Enum

from ssle_calib_ros.tracking.angle_check import AngleCheck
from ssle_calib_ros.tracking.orbit import PLAY_RADII, Orbit, Sighting, fit_orbit, steady_run
from ssle_calib_ros.tracking.rim import Rim
from ssle_common.lens import Lens

Q_TOLERANCE_RADII = 0.005
# On the reference rig, 0.001 radii of error moves a surface at 100 mm by 1.5 mm.
MAX_OUT_OF_ROUND_RADII = 0.001
MIN_TIMES_LUMPINESS = 3.0
RESEATED_SHARE = 0.6
"""Of that limit. A scope that hovers at it must not pass on every other frame."""
KEYFRAMES, RECHECK_KEYFRAMES = 24, 3
MIN_KEYFRAMES, MIN_KEYFRAMES_WITHOUT_ANGLES = 3, 8


class Anomaly(Enum):
    WRONG_LENS = "wrong lens"
    BADLY_SEATED = "badly seated"
    WRONG_ANGLE = "wrong angle"


def q_tolerance_radii(lens: Lens) -> float:
    spread = lens.stddev.rotation_center_radii if lens.stddev else None
    return max(Q_TOLERANCE_RADII, 3 * max(spread or (0,)))


class Inspector:
    """A verdict stands until frames show the opposite: a lost boundary does not clear it."""

    def __init__(self, lens: Lens | None, pixel_stretch: float) -> None:
        self._lens, self._pixel_stretch = lens, pixel_stretch
        self._keyframes: deque[Sighting] = deque(maxlen=KEYFRAMES)
        self._shape: Anomaly | None = None
        self._shape_words = ""
        self._turned, self._by_encoder = 0, False
        self._angle_check = AngleCheck()
        self.orbit: Orbit | None = None
        """Of the latest turn."""
        self.turns_rightly: bool | None = None
        """None until the scope has turned far enough to tell."""

    @property
    def anomaly(self) -> Anomaly | None:
        if self._shape or self._angle_check.is_wrong:
            return self._shape or Anomaly.WRONG_ANGLE
        return Anomaly.WRONG_LENS if self.turns_rightly is False else None

    @property
    def words(self) -> str:
        """What is wrong, and what to do about it."""
        if self._shape:
            return f"{self._shape.value}: {self._shape_words}"
        if self._angle_check.is_wrong:
            return (
                "wrong angle: the boundary shows a turn that the given angle does not follow; "
                "check the encoder and its sign, or that a scope declared fixed is so"
            )
        return (
            "wrong lens: the scope does not turn about the centre that its rig file gives; "
            "load this scope's file, or mount the right scope and give it a quarter turn"
        ) + ". A wrong zero or sign of the encoder looks the same" * self._by_encoder

    def lose_sight(self) -> None:
        """Another scope may be mounted by the next frame."""
        self._keyframes.clear()
        self._angle_check.lose_sight()
        self.orbit = None
        if self.turns_rightly:
            self.turns_rightly = None

    def check_shape(self, rim: Rim) -> None:
        """`rim` has been asked for the shape that the descriptor predicts."""
        limit_px = MAX_OUT_OF_ROUND_RADII * rim.outline.radius_px
        if rim.out_of_round_px < RESEATED_SHARE * limit_px:
            self._shape = None
        elif rim.out_of_round_px > limit_px + 3 * rim.stddev_px and (
            rim.out_of_round_px > MIN_TIMES_LUMPINESS * rim.lumpiness_px
        ):
            self._shape, self._shape_words = self._explain(rim, limit_px)

    def check_turn(self, sighting: Sighting, source: str | None) -> None:
        """`source` is that of the sighting's angle."""
        if source not in (None, "notch"):
            self._angle_check.check(sighting)
        keyframes = self._keyframes
        if keyframes and not sighting.same_zoom(keyframes[0]):
            keyframes.clear()
        if source == "fixed" or (keyframes and not sighting.differs(keyframes[-1])):
            return
        keyframes.append(sighting)
        self._turned, self._by_encoder = self._turned + 1, source == "encoder"
        if self.turns_rightly and self._turned % RECHECK_KEYFRAMES:
            return
        usable = [keyframe for keyframe in keyframes if keyframe.angle_rad is not None]
        if len(usable) < MIN_KEYFRAMES or sighting.angle_rad is None:
            centers = [Sighting(keyframe.boundary, None) for keyframe in keyframes]
            usable = centers if len(centers) >= MIN_KEYFRAMES_WITHOUT_ANGLES else []
        orbit, run = steady_run(usable)
        # So few fit some orbit by chance, unless they fit it closely.
        if orbit and (len(run) > MIN_KEYFRAMES or orbit.residual_radii < PLAY_RADII):
            self.orbit = orbit
            self._judge(orbit, run)

    def _judge(self, orbit: Orbit, run: Sequence[Sighting]) -> None:
        # Centres alone cannot tell a slip from another orbit, and give nothing metric either.
        if orbit.q_radii is None:
            return
        if not (self._lens and (q_radii := self._lens.rotation_center_radii)):
            return
        tolerance, distance = q_tolerance_radii(self._lens), orbit.distance_radii(q_radii)
        if distance + orbit.error_radii < tolerance:
            self.turns_rightly = True
        elif distance - orbit.error_radii > tolerance and self.turns_rightly is not False:
            # Over a short turn, a coupler that slides looks like another Q.
            wary = fit_orbit(run, drifting=True)
            if wary and wary.distance_radii(q_radii) - wary.error_radii > tolerance:
                self.turns_rightly = False

    def _explain(self, rim: Rim, limit_px: float) -> tuple[Anomaly, str]:
        stop_stretch = math.hypot(*self._lens.stop_stretch) if self._lens else 0
        is_round = rim.shaped(self._pixel_stretch).out_of_round_px < limit_px
        if is_round and stop_stretch > 2 * MAX_OUT_OF_ROUND_RADII:
            return Anomaly.WRONG_LENS, "the boundary is round, but the rig file's is an ellipse"
        words = "the boundary is out of round; take the scope off the head and seat it again"
        stretch = rim.free_outline.stretch
        if rim.shaped(stretch.real).out_of_round_px < limit_px:
            aspect = (1 - stretch.real) / (1 + stretch.real)
            words += (
                f". If this camera's pixels are not square, set head.pixel_aspect: {aspect:.3f}"
            )
        return Anomaly.BADLY_SEATED, words
