"""Whatever stripes an image shows, found with no rig file."""

import math

import cv2
import numpy as np

MIN_CYCLES = 4
MIN_POWER_SHARE = 0.4
"""Of the ripple's power, near the spectrum's peak. A chessboard has a third there."""
MIN_AMPLITUDE = 0.01
"""As a share of the mean level."""


def find_stripes(patch: np.ndarray) -> complex | None:
    """The wave vector `x + iy` of a square patch's stripes, in cycles a pixel; its sign is free."""
    side, levels = len(patch), patch.astype(np.float32)
    # Dividing by the local level keeps a glint or a shadow from outweighing the stripes.
    local = cv2.blur(levels, (side // MIN_CYCLES,) * 2) + 1
    window = cv2.createHanningWindow((side, side), cv2.CV_32F)
    ripple = (levels / local).clip(0, 2)
    spectrum = abs(np.fft.fftshift(np.fft.fft2((ripple - ripple.mean()) * window)))
    steps = np.arange(side) - side // 2
    waves = steps + 1j * steps[:, None]
    power = (spectrum * (abs(waves) >= MIN_CYCLES)) ** 2
    peak = waves.flat[power.argmax()]
    # Stripes bend and spread, and each has a twin at the opposite frequency.
    gathered = 2 * power[abs(waves - peak) < max(2.5, 0.2 * abs(peak))].sum()
    faint = math.sqrt(power.max()) <= MIN_AMPLITUDE * window.sum() / 2
    if faint or gathered < MIN_POWER_SHARE * power.sum():
        return None
    near = abs(waves - peak) < 2.5
    return complex(np.average(waves[near], weights=spectrum[near] ** 2)) / side


def difference(wave: complex, expected: complex) -> tuple[float, float]:
    """The period over the expected one, and the turn from the expected direction in degrees."""
    ratio = wave / expected
    return 1 / abs(ratio), math.remainder(math.degrees(math.atan2(ratio.imag, ratio.real)), 180)
