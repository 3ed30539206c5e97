"""The scope's angle: from its notch, from an encoder, or from the word that it does not turn."""

import math
from dataclasses import dataclass

from ssle_calib_ros.tracking.notch import NotchFit
from ssle_common.geometry import NOTCH_UP_RAD
from ssle_common.rig import Optics

TRUSTED_STDDEV_RAD = math.radians(0.01)
"""Assumed of an outside angle that no notch can check."""
PRECISE_NOTCH_RAD = 0.0005
PROOF_TURN_RAD = math.radians(5)


@dataclass(frozen=True)
class Angle:
    """Of the notch, on the unit circle of the rim's outline."""

    rad: float
    stddev_rad: float
    source: str
    """notch, encoder or fixed."""


class AngleSources:
    """With no notch, an outside angle is taken on trust. With one, as far as the two have agreed.

    A scope that is declared fixed counts as having an encoder that always reads 0.
    """

    def __init__(self, optics: Optics | None) -> None:
        self._is_fixed = bool(optics and optics.head.fixed_roll_deg is not None)
        self._zero_rad: float | None = None
        """The notch's angle at a reading of 0, as last seen."""
        self._leg: tuple[float, float] | None = None
        """That zero and the reading, where the turn that is being checked began."""
        self._stddev_rad = math.inf
        if optics and (self._is_fixed or not optics.lens.notches):
            head = optics.head
            roll_deg = head.encoder_zero_deg if head.fixed_roll_deg is None else head.fixed_roll_deg
            self._zero_rad = math.radians(roll_deg) + NOTCH_UP_RAD
            self._leg, self._stddev_rad = (self._zero_rad, 0.0), TRUSTED_STDDEV_RAD

    def best(self, notch: NotchFit | None, encoder_rad: float | None) -> Angle | None:
        """A precise notch outranks the others."""
        seen = Angle(notch.angle_rad, notch.stddev_rad, "notch") if notch else None
        reading_rad = 0.0 if self._is_fixed else encoder_rad
        if reading_rad is None or self._zero_rad is None or math.isinf(self._stddev_rad):
            return seen
        if seen and seen.stddev_rad < max(PRECISE_NOTCH_RAD, self._stddev_rad):
            return seen
        source = "fixed" if self._is_fixed else "encoder"
        return Angle((self._zero_rad + reading_rad) % math.tau, self._stddev_rad, source)

    def compare(self, notch: NotchFit | None, encoder_rad: float | None) -> None:
        """Learn the zero from a precise notch, and the error from how it moves over a turn."""
        reading_rad = 0.0 if self._is_fixed else encoder_rad
        if reading_rad is None or notch is None or notch.stddev_rad > PRECISE_NOTCH_RAD:
            return
        self._zero_rad = notch.angle_rad - reading_rad
        first_zero_rad, first_reading_rad = self._leg = self._leg or (self._zero_rad, reading_rad)
        error_rad = abs(math.remainder(self._zero_rad - first_zero_rad, math.tau))
        self._stddev_rad = max(self._stddev_rad, error_rad)
        if abs(reading_rad - first_reading_rad) > PROOF_TURN_RAD:
            self._leg = (self._zero_rad, reading_rad)
            self._stddev_rad = max(error_rad, TRUSTED_STDDEV_RAD)
