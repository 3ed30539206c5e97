"""The lamp and the stripes move with the camera, so matching must not see them."""

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import SIZE_PX, Texture, masked_blur
from ssle_ros.depth.stripes import find_stripes

MIN_STRIPES = 12
"""Across the image. Fewer are folds."""
MIN_STRIPE_AMPLITUDE = 0.1
"""Simulated stripes have 0.15 or more. One simulated white-light frame in 600 exceeds it."""
STRIPE_WEDGE_RAD, STRIPE_LOWEST_SHARE = 0.5, 0.55
"""Stripes bend by up to this angle, and their frequency falls to this share toward the rim."""
DARK_LEVEL, GLARE_LEVEL = 8.0, 250
COARSE, FINE = (7, 10, 0.02), (2, 2, 0.01)
"""The blur that counts as shading and the reach of the local contrast, both in pixels, and the
contrast below which there is mostly noise."""


def stripe_wave(grey: np.ndarray) -> complex | None:
    """In cycles a pixel, if a `SIZE_PX` image shows a projector's stripes."""
    middle = grey[SIZE_PX // 4 : -SIZE_PX // 4, SIZE_PX // 4 : -SIZE_PX // 4]
    wave = find_stripes(middle)
    if wave is None or abs(wave) * SIZE_PX < MIN_STRIPES:
        return None
    return wave if _usual_amplitude(middle, wave) > MIN_STRIPE_AMPLITUDE else None


def _usual_amplitude(grey: np.ndarray, wave: complex) -> float:
    """In log levels. One straight edge also peaks in the spectrum, but it is not everywhere."""
    y, x = np.indices(grey.shape)
    period = (round(1 / abs(wave)),) * 2
    levels = np.log(grey + DARK_LEVEL)
    shifted = (levels - cv2.blur(levels, period)) * np.exp(
        -2j * np.pi * (wave.real * x + wave.imag * y)
    )
    return 2 * float(
        np.percentile(np.hypot(*(cv2.blur(p, period) for p in (shifted.real, shifted.imag))), 35)
    )


def without_stripes(grey: np.ndarray, field: np.ndarray, wave: complex) -> np.ndarray:
    """Removes the wedge of the spectrum in which they and their harmonics lie."""
    levels = np.log(grey.astype(np.float32) + DARK_LEVEL)
    shading = masked_blur(levels, field, 1 / abs(wave))
    relative = (np.fft.rfftfreq(SIZE_PX) + 1j * np.fft.fftfreq(SIZE_PX)[:, None]) / wave
    along, across = abs(relative.real), abs(relative.imag)
    wedge = (8 * (STRIPE_WEDGE_RAD - np.arctan2(across, along)) + 1).clip(0, 1)
    wedge *= (5 * (along - STRIPE_LOWEST_SHARE) + 1).clip(0, 1)
    ripple = np.fft.irfft2(np.fft.rfft2((levels - shading) * field) * (1 - wedge))
    return (np.exp(shading + ripple) - DARK_LEVEL).clip(0, 255).astype(np.float32) * field


def texture_of(grey: np.ndarray, field: np.ndarray, had_stripes: bool) -> Texture:
    usable = field & (cv2.dilate(grey, np.ones((3, 3))) < GLARE_LEVEL)
    levels = np.log(grey.astype(np.float32) + DARK_LEVEL)

    def band(shading_px: int, contrast_px: int, faintest: float) -> np.ndarray:
        detail = levels - masked_blur(levels, usable, shading_px)
        contrast = np.sqrt(masked_blur(detail**2, usable, contrast_px).clip(0) + faintest**2)
        even = cv2.GaussianBlur(detail * usable / contrast, (3, 3), 0.7)
        return (128 + 40 * even).clip(0, 255).astype(np.uint8)

    coarse = band(*COARSE)
    # What is left of stripes is fine detail.
    return Texture(coarse, coarse if had_stripes else band(*FINE), usable)
