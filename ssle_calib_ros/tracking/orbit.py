"""The centre of rotation, Q, from the way the boundary's centre orbits it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssle_common.geometry import Ellipse

SAME_ZOOM = 0.003
"""A share of the radius. Zooming also shifts the image, so an orbit lies within one zoom."""
PLAY_RADII = 0.0005
"""How far the centre is taken to wander off its orbit, at the least. It does not average out."""
UNSEEN_PLAY_RADII = 0.002
"""The same, where no angle is to spare to show it."""
NEW_TURN_RAD, NEW_SHIFT_RADII = math.radians(7.5), 0.003
MIN_AFTER_SLIP = 6
"""Of fewer sightings, some run would lie on an orbit by chance."""
MAX_ROUGHNESS = 0.04
MAX_ERROR_RADII = 0.02
"""About the size of Q itself, so a looser estimate says nothing."""


@dataclass(frozen=True)
class Sighting:
    boundary: Ellipse
    """As `ScopePose.boundary`."""
    angle_rad: float | None

    def same_zoom(self, other: "Sighting") -> bool:
        return abs(self.boundary.radius_px / other.boundary.radius_px - 1) < SAME_ZOOM

    def differs(self, other: "Sighting") -> bool:
        """Enough to add to an orbit."""
        if self.angle_rad is not None and other.angle_rad is not None:
            return abs(math.remainder(self.angle_rad - other.angle_rad, math.tau)) > NEW_TURN_RAD
        shift_px = math.dist(self.boundary.center_px, other.boundary.center_px)
        return shift_px > NEW_SHIFT_RADII * self.boundary.radius_px


@dataclass(frozen=True)
class Orbit:
    pivot_px: tuple[float, float]
    """Q in the image."""
    size_radii: float
    """From Q to the boundary's centre."""
    q_radii: complex | None
    """Q in the lens frame; None if no frame had an angle."""
    residual_radii: float
    """How far the centres lie off the orbit."""
    error_radii: float
    """How far play could have moved Q."""

    def distance_radii(self, q_radii: tuple[float, float]) -> float:
        """To another Q. Without angles, only the sizes of the two orbits compare."""
        if self.q_radii is None:
            return abs(self.size_radii - math.hypot(*q_radii))
        return abs(self.q_radii - complex(*q_radii))


def commonest_zoom(sightings: Sequence[Sighting]) -> list[int]:
    """The indices of the most sightings that share a zoom."""
    radii = np.array([sighting.boundary.radius_px for sighting in sightings])
    if not len(radii):
        return []
    ordered = np.sort(radii)
    counts = np.searchsorted(ordered, ordered * (1 + SAME_ZOOM)) - np.arange(len(radii))
    smallest = ordered[counts.argmax()]
    return np.flatnonzero((radii >= smallest) & (radii < smallest * (1 + SAME_ZOOM))).tolist()


def steady_run(sightings: Sequence[Sighting]) -> tuple[Orbit | None, Sequence[Sighting]]:
    """The orbit, and its sightings: all, or only the latest if the coupler slipped before them."""
    runs = [(_best_orbit(sightings, False), sightings)]
    if runs[0][0] is None or runs[0][0].residual_radii > PLAY_RADII:
        counts = {round(share * len(sightings)) for share in (0.75, 0.55, 0.4, 0.28)}
        latest = (sightings[-count:] for count in sorted(counts) if count >= MIN_AFTER_SLIP)
        runs += [(_best_orbit(run, False), run) for run in latest]
    orbit, run = min(runs, key=lambda pair: pair[0].error_radii if pair[0] else math.inf)
    return orbit if orbit and orbit.error_radii < MAX_ERROR_RADII else None, run


def fit_orbit(sightings: Sequence[Sighting], drifting: bool = False) -> Orbit | None:
    """From two frames with angles or from three centres, all of one zoom. None if they are alike.

    `drifting` allows for a coupler that slides in step with the turn, for sightings in order.
    """
    orbit = _best_orbit(sightings, drifting)
    return orbit if orbit and orbit.error_radii < MAX_ERROR_RADII else None


def _best_orbit(sightings: Sequence[Sighting], drifting: bool) -> Orbit | None:
    if len(sightings) < 2:
        return None
    frame = sightings[-1].boundary
    x_px, y_px = np.array([sighting.boundary.center_px for sighting in sightings]).T
    x, y = frame.from_pixel(x_px, y_px)
    centers, angles = x + 1j * y, np.array([sighting.angle_rad for sighting in sightings], float)
    known = ~np.isnan(angles)
    orbits = [_from_angles(frame, centers[known], angles[known], drifting)]
    if not known.all():
        orbits.append(_from_centers(frame, centers, angles))
    return min(filter(None, orbits), key=lambda orbit: orbit.error_radii, default=None)


def _from_angles(
    frame: Ellipse, centers: np.ndarray, angles: np.ndarray, drifting: bool
) -> Orbit | None:
    """Each centre is the pivot less Q turned by the angle, which is linear in both."""
    if len(angles) < 2 + drifting:
        return None
    turns = np.exp(1j * angles)
    lever, shifts = turns - turns.mean(), centers - centers.mean()
    if drifting:
        slide = np.angle(turns[1:] / turns[:-1]).cumsum()
        slide = np.concatenate(([0], slide)) - slide.sum() / len(angles)
        slide /= math.sqrt(slide @ slide) + 1e-12
        lever, shifts = (values - slide * (slide @ values) for values in (lever, shifts))
    leverage = _rms(lever) + 1e-12
    q = -complex(np.vdot(lever, shifts)) / (len(angles) * leverage**2)
    residual, pivot = _rms(shifts + q * lever), complex((centers + q * turns).mean())
    # Two angles, however often they are seen, fit some orbit exactly.
    spare = _distinct(turns, 0.1) > 2 + drifting
    error = _play(residual, spare) / leverage
    return Orbit(frame.to_pixel(pivot.real, pivot.imag), abs(q), q, residual, error)


def _from_centers(frame: Ellipse, centers: np.ndarray, angles: np.ndarray) -> Orbit | None:
    """The circle through the centres. Of three, that is where their bisectors meet."""
    if (places := _distinct(centers, 4 * PLAY_RADII)) < 3:
        return None
    design = np.stack((2 * centers.real, 2 * centers.imag, np.ones(len(centers))), 1)
    pivot = complex(*np.linalg.lstsq(design, abs(centers) ** 2, rcond=None)[0][:2])
    spokes = pivot - centers
    size, units = float(abs(spokes).mean()), np.exp(1j * np.angle(spokes))
    residual = _rms(abs(spokes) - size)
    # Two arcs with a slip between them lie around some small circle, but not on it.
    if residual > MAX_ROUGHNESS * size:
        return None
    leverage = math.sqrt(
        max(np.linalg.eigvalsh(np.cov(units.real, units.imag, bias=True))[0], 1e-24)
    )
    turned = (spokes * np.exp(-1j * angles))[~np.isnan(angles)]
    q = complex(turned.mean()) if len(turned) else None
    error = _play(residual, spare=places > 3) / leverage
    return Orbit(frame.to_pixel(pivot.real, pivot.imag), size, q, residual, error)


def _play(residual_radii: float, spare: bool) -> float:
    """Most of the play goes into the fit, so it is several times what is left over."""
    return max(PLAY_RADII if spare else UNSEEN_PLAY_RADII, 3 * residual_radii)


def _distinct(points: np.ndarray, apart: float) -> int:
    """How many of the complex points lie apart from each other, counted up to 4."""
    kept: list[complex] = []
    for point in points.tolist():
        if len(kept) < 4 and all(abs(point - other) > apart for other in kept):
            kept.append(point)
    return len(kept)


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.vdot(values, values).real / len(values))
