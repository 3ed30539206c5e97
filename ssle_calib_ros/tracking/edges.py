"""The boundary's edge on each radial profile of the ring image, to a fraction of a sample."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ssle_calib_ros.tracking.ring import blurred_step, median

# These three are in samples along the radius.
OFFSETS = np.arange(-12.0, 13.0)
EDGE_POSITIONS = np.arange(-6.0, 6.1, 0.5)
BLURS = 0.6 * 1.05 ** np.arange(43)

MAX_BLUR, MAX_BLUR_FOR_BEND = 4.0, 2.0
"""In samples. Above the second, a bend in the field's brightness looks like a shift of the edge."""
MIN_GLOW = 0.03
"""A share of the contrast. Fitting a bend that is not there only adds noise."""
MIN_CONTRAST = 1.5
"""Grey levels between the field and its surround."""
MAX_RISE = 0.4
"""Within the field, over four samples, as a share of the contrast."""
MIN_BLUR_PROFILES = 20
REFOCUSED = 5
"""Steps of `BLURS`. More is no noise."""


def _mean_of(start: int, stop: int) -> np.ndarray:
    return np.isin(OFFSETS, OFFSETS[start:stop]) / (stop - start)


_CONTRAST = _mean_of(0, 8) - _mean_of(17, 25)
# Its product with the levels holds their contrast, their rise and glow inside, and then the
# profiles without their means.
_SUMMARY = np.vstack(
    (
        _CONTRAST,
        _mean_of(0, 3) - _mean_of(4, 7),
        _mean_of(0, 3) - _mean_of(8, 10) - MIN_GLOW * _CONTRAST,
        np.eye(len(OFFSETS)) - _mean_of(0, 25),
    )
).astype(np.float32)
_NEIGHBOURS = np.arange(3)[:, None]
_PARABOLA = np.array(((-1, 2, -1), (-0.5, 0, 0.5)), np.float32)


@dataclass(frozen=True)
class Edges:
    """Each array has an entry for each profile that shows an edge."""

    profile: np.ndarray
    """Its index."""
    position: np.ndarray
    """In samples."""
    variance: np.ndarray
    contrast: np.ndarray
    focus: float
    """A fractional index into `BLURS`. One field stop has one blur all round."""
    too_soft: bool
    """For the profiles to hold the whole edge. Its foot would pass for a sharp edge further out."""


def find_edges(levels: np.ndarray, focus: float, gain: float) -> Edges:
    """`levels` is float32 `(OFFSETS, profiles)`.

    `focus` moves by the share `gain` toward the blur that fits best, or all the way if it is far.
    """
    summary = _SUMMARY @ levels
    (contrast, rise, glow), profiles = summary[:3], summary[3:]
    rise = abs(rise) / np.maximum(contrast, 1e-3)
    energy = np.einsum("ij,ij->j", profiles, profiles)
    if gain:
        # The profiles that are flattest inside tell the blur best.
        count = max(MIN_BLUR_PROFILES, len(rise) // 3)
        flattest = np.argsort(rise + (contrast < MIN_CONTRAST))[:count]
        change = _best_blur(profiles[:, flattest], energy[flattest], round(focus)) - focus
        focus += change * (gain if abs(change) < REFOCUSED else 1)
    blur = round(focus)
    # The lit disc's glow bends the profile. A camera's sharpening does too, as a bright line just
    # inside the edge, but fitting that would move the edge.
    distinct = BLURS[blur] < MAX_BLUR_FOR_BEND and median(contrast) > 2 * MIN_CONTRAST
    explained, step = _explained(profiles, blur, bend=distinct and median(glow) > 0)
    row, shift, peak, curvature = _peak(explained)

    spacing = float(EDGE_POSITIONS[1] - EDGE_POSITIONS[0])
    noise = np.maximum(energy - peak, 0) / (len(OFFSETS) - 4) + 0.01
    variance = noise / curvature * (2 * spacing**2)
    rising = step[row, np.arange(len(row))] > 0
    found = (rising & (abs(shift) < 1) & (variance < 1) & (contrast > MIN_CONTRAST)).nonzero()[0]
    too_soft = bool(
        BLURS[blur] > MAX_BLUR or np.count_nonzero(rise[found] < MAX_RISE) < len(found) / 4
    )
    # A steep rise, as beside the lit disc, is also curved, and that shifts the fitted edge.
    variance += (3 * float(BLURS[blur]) * rise) ** 2
    position = EDGE_POSITIONS[row] + spacing * shift
    return Edges(found, position[found], variance[found], contrast[found], focus, too_soft)


@cache
def _step_basis(blur: int, bend: bool) -> np.ndarray:
    """`(terms * positions, offsets)`: an orthonormal, zero-mean basis for a step times a slope.

    The field brightens inward, so the steepest point of the profile lies inside the true edge.
    Fitting the slope, and its bend, with the step removes that bias. The step is the last term.
    """
    inside = EDGE_POSITIONS[:, None] - OFFSETS
    step = blurred_step(inside / BLURS[blur])
    terms = [step * inside**2] if bend else []
    q, r = np.linalg.qr(np.stack((np.ones_like(step), *terms, step * inside, step), -1))
    signed = q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]
    return signed[..., 1:].transpose(2, 0, 1).reshape(-1, len(OFFSETS)).astype(np.float32)


def _explained(profiles: np.ndarray, blur: int, bend: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each edge position and profile: the energy that the model explains, and its step."""
    terms = (_step_basis(blur, bend) @ profiles).reshape(2 + bend, len(EDGE_POSITIONS), -1)
    step = np.maximum(terms[-1], 0, out=terms[-1])
    return np.einsum("kij,kij->ij", terms, terms), step


def _best_blur(profiles: np.ndarray, energy: np.ndarray, start: int) -> int:
    misfits: dict[int, float] = {}

    def misfit(blur: int) -> float:
        if blur not in misfits:
            peak = _peak(_explained(profiles, blur, bend=False)[0])[2]
            misfits[blur] = float(np.log(np.maximum(energy - peak, 0) + 0.1).mean())
        return misfits[blur]

    # Walk downhill. In a sequence, the last frame's blur is nearly always still right.
    blur = start
    for direction in (1, -1):
        stride = 1
        while stride:
            trial = blur + direction * stride
            if 0 <= trial < len(BLURS) and misfit(trial) < misfit(blur):
                blur, stride = trial, stride + 1
            else:
                stride = int(stride > 1)
    return blur


def _peak(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each column's best row and, by a parabola: its shift from it, its score and its curvature."""
    row = scores[1:-1].argmax(0)
    around = scores[row + _NEIGHBOURS, np.arange(len(row))]
    curvature, slope = _PARABOLA @ around
    curvature = np.maximum(curvature, np.maximum(abs(slope), 1e-6))
    shift = slope / curvature
    return row + 1, shift, around[1] + slope * shift / 2, curvature
