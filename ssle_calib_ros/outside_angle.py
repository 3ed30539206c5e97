"""The scope's angle from outside the image: an encoder, or the word that it does not turn."""

import math

from ssle_common.geometry import NOTCH_UP_RAD
from ssle_common.rig import Optics

STDDEV_RAD = math.radians(0.01)
"""Assumed of an encoder that no notch can check."""
PROOF_TURN_RAD = math.radians(5)


class OutsideAngle:
    """With no notch it is taken on trust. With one, only as far as it has agreed with the notch."""

    def __init__(self, optics: Optics | None) -> None:
        self.is_fixed = bool(optics and optics.head.fixed_roll_deg is not None)
        self._anchor: tuple[float, float] | None = None
        """A reading, and the angle at that reading."""
        self._last_seen = self._anchor
        self._stddev_rad = math.inf
        if optics and (self.is_fixed or not optics.lens.notches):
            head = optics.head
            roll_deg = head.encoder_zero_deg if head.fixed_roll_deg is None else head.fixed_roll_deg
            self._anchor = self._last_seen = (0.0, math.radians(roll_deg) + NOTCH_UP_RAD)
            self._stddev_rad = STDDEV_RAD

    def angle(self, reading_rad: float | None) -> tuple[float, float] | None:
        """The notch's angle and its stddev, for this position of the encoder."""
        reading_rad = 0.0 if self.is_fixed else reading_rad
        if reading_rad is None or self._last_seen is None or math.isinf(self._stddev_rad):
            return None
        return (self._last_seen[1] + reading_rad - self._last_seen[0]) % math.tau, self._stddev_rad

    def compare(self, reading_rad: float | None, notch_angle_rad: float) -> None:
        """Learn the zero from a precise notch, and the error from two that lie a turn apart."""
        reading_rad = 0.0 if self.is_fixed else reading_rad
        if reading_rad is None:
            return
        self._last_seen = (reading_rad, notch_angle_rad)
        anchor_reading, anchor_angle = self._anchor = self._anchor or self._last_seen
        turn_rad = reading_rad - anchor_reading
        error_rad = abs(math.remainder(notch_angle_rad - anchor_angle - turn_rad, math.tau))
        self._stddev_rad = max(self._stddev_rad, error_rad)
        if abs(turn_rad) > PROOF_TURN_RAD:
            self._anchor, self._stddev_rad = self._last_seen, max(error_rad, STDDEV_RAD)
