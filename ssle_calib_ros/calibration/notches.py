"""Learning a lens's notches from well-lit frames."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ssle_calib_ros.calibration.shots import Shot
from ssle_calib_ros.tracking.ring import directions, on_sensor, ring_points, sample
from ssle_common.lens import MAX_NOTCHES, Notch

SECTORS = 7200
SECTOR_RAD = math.tau / SECTORS
OFFSETS_RADII = np.arange(-0.02, 0.112, 0.002)
MIN_HEIGHT_RADII, MAX_HEIGHT_RADII = 0.015, 0.1
FOOT_RADII, FLUSH_RADII = 0.005, 0.001
"""A mark ends where the edge has come down to the first. Its outline goes on toward the second."""
MIN_HALF_WIDTH_DEG, MAX_HALF_WIDTH_DEG = 0.5, 8.0
OUTLINE_TOLERANCE_RADII = 0.0005
MAX_POINTS = 17
MAX_MISMATCH = 0.1
"""Between two frames' marks, as a share of their energy."""


def learn_notches(shots: Sequence[Shot]) -> tuple[Notch, ...]:
    """The marks that the frames agree on. The tallest comes first, and sets the lens frame's +x."""
    profiles = [_edge_heights(shot) for shot in shots]
    marked = [profile for profile in profiles if _marks(profile)]
    if not marked:
        return ()
    # A blemish shows in one frame only, so start from the frame that most others resemble.
    groups = (_aligned(reference, marked) for reference in marked[:: 1 + len(marked) // 6])
    heights = _median(max(groups, key=lambda group: (len(group), len(_marks(group[0])))))
    heights = _median(_aligned(heights, marked) or [heights])
    marks = sorted(_marks(heights), key=lambda mark: -heights.take(mark, mode="wrap").max())
    outlines = [_outline(mark, heights) for mark in marks[:MAX_NOTCHES]]
    return tuple(_notch(points, middle_rad - outlines[0][1]) for points, middle_rad in outlines)


def _edge_heights(shot: Shot) -> np.ndarray:
    """For each sector, in radii, how far the light reaches past the outline. NaN if unknown."""
    outline = shot.rim.free_outline if shot.rim.in_view == 1 else shot.rim.outline
    points = ring_points(outline, OFFSETS_RADII * outline.radius_px, directions(SECTORS))
    levels, visible = (
        sample(shot.image.astype(np.float32), points),
        on_sensor(points, shot.image.shape),
    )
    levels = cv2.blur(levels, (3, 1)) - np.median(levels[OFFSETS_RADII > 0.02][:, visible[-1]])
    inside = cv2.blur(levels[:4].mean(0, keepdims=True), (41, 1))[0]
    opening = levels / np.maximum(inside, 1)
    columns, row = np.arange(SECTORS), np.maximum((opening < 0.5).argmax(0), 1)
    above, below = opening[row - 1, columns], opening[row, columns]
    share = (above - 0.5) / np.maximum(above - below, 1e-3)
    heights = OFFSETS_RADII[row - 1] + share * (OFFSETS_RADII[1] - OFFSETS_RADII[0])
    lit = inside > max(6, 0.15 * float(np.median(inside[visible[0]])))
    # Much brighter than the field is an overlay; far within the outline is a dark square.
    plausible = (opening.max(0) < 1.8) & (heights > -0.005) & (below < 0.5)
    return np.where(lit & plausible & visible[row, columns], heights, np.nan)


def _marks(heights: np.ndarray) -> list[np.ndarray]:
    """The sectors of each mark that shows whole, from foot to foot. They may count below 0."""
    feet = np.flatnonzero(~(heights > FOOT_RADII))
    marks = []
    for index in np.flatnonzero(np.diff(feet, prepend=feet[-1:] - SECTORS) > 1):
        mark = np.arange(feet[index - 1] - SECTORS * (index == 0), feet[index] + 1)
        half_width_deg = math.degrees(len(mark) * SECTOR_RAD / 2)
        tall = MIN_HEIGHT_RADII < heights.take(mark, mode="wrap").max() < MAX_HEIGHT_RADII
        if tall and MIN_HALF_WIDTH_DEG < half_width_deg < MAX_HALF_WIDTH_DEG:
            marks.append(mark)
    return marks


def _aligned(reference: np.ndarray, profiles: list[np.ndarray]) -> list[np.ndarray]:
    """Those profiles that match the reference when turned, turned to match it."""

    def spectra(heights: np.ndarray) -> np.ndarray:
        marks = np.where(heights > FOOT_RADII, heights, 0)
        return np.fft.rfft((marks, marks**2, ~np.isnan(heights)))

    (ours, our_squares, our_known), aligned = spectra(reference), []
    for profile in profiles:
        theirs, squares, known = spectra(profile).conj()
        common, energy = np.fft.irfft(
            (2 * ours * theirs, our_squares * known + our_known * squares)
        )
        # Marks that coincide score, and one that has no partner where it could show costs more.
        shift = int(np.argmax(common - 10 * (energy - common)))
        if common[shift] > max((1 - MAX_MISMATCH) * energy[shift], MIN_HEIGHT_RADII**2):
            aligned.append(np.roll(profile, shift))
    return aligned


def _median(profiles: list[np.ndarray]) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(profiles), axis=0).filled(np.nan)


def _outline(mark: np.ndarray, all_round: np.ndarray) -> tuple[np.ndarray, float]:
    """A few points (angle from its middle, height), and where that middle lies."""
    sectors = np.arange(mark[0] - len(mark) // 8, mark[-1] + len(mark) // 8)
    sectors = sectors[all_round.take(sectors, mode="wrap") > FLUSH_RADII]
    heights = all_round.take(sectors, mode="wrap")
    middle = float(sectors @ heights**2 / (heights**2).sum())
    reach = min(max(middle - sectors[0], sectors[-1] - middle), math.radians(7.99) / SECTOR_RAD)
    steps = np.linspace(-reach, reach, 2 * len(sectors) + 1)
    heights = np.interp(middle + steps, sectors, heights, 0, 0).clip(0)
    heights[[0, -1]] = 0
    # Noise that makes a symmetric notch lopsided would turn the angle with the lighting.
    symmetric = abs(heights - heights[::-1]).mean() < 0.06 * heights.max()
    points = np.stack(
        (steps * SECTOR_RAD, (heights + heights[::-1]) / 2 if symmetric else heights), 1
    )
    points = points[: len(sectors) + 1] if symmetric else points
    tolerance = OUTLINE_TOLERANCE_RADII
    while True:
        few = cv2.approxPolyDP(1000 * points.astype(np.float32), 1000 * tolerance, False)
        few = few.reshape(-1, 2).astype(float) / 1000
        few = np.vstack((few, few[-2::-1] * (-1, 1))) if symmetric else few
        if len(few) <= MAX_POINTS:
            return few, middle * SECTOR_RAD
        tolerance *= 1.3


def _notch(points: np.ndarray, angle_rad: float) -> Notch:
    half_width_rad, height = abs(points).max(0)
    outline = tuple((x, y) for x, y in (points / (half_width_rad, height)).round(3).tolist())
    angle_deg = round(math.degrees(math.remainder(angle_rad, math.tau)), 3)
    return Notch(round(height, 5), round(math.degrees(half_width_rad), 3), angle_deg, outline)
