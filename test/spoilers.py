"""Smoke, blood, glare and motion blur on raw frames, of kinds that training never shows.

They share no code with `ssle_ros.training.hazards`. Each takes a float32 frame, its pixels as
complex points of the unit field, and a random generator.
"""

import cmath
import math

import cv2
import numpy as np


def _blur(image, sigma_px):
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


def _lumps(z, rng, count):
    coarse = rng.standard_normal((count, count), np.float32)
    return cv2.resize(coarse, z.shape[::-1], interpolation=cv2.INTER_CUBIC)


def _spot(rng, reach=0.8):
    return cmath.rect(reach * math.sqrt(rng.random()), rng.uniform(0, math.tau))


def _radius_px(z):
    return 1 / abs(z[0, 1] - z[0, 0])


def _warped(image, shift_px):
    y, x = np.indices(image.shape, np.float32)
    maps = (x + shift_px.real).astype("f4"), (y + shift_px.imag).astype("f4")
    return cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _level(image, z):
    return image[abs(z) < 0.8].mean()


def wisps(image, z, rng):
    curl = rng.uniform(4, 12) * (z * _spot(rng, 1)).real + 2 * _lumps(z, rng, 9)
    cover = rng.uniform(0.4, 0.95) * np.exp(-rng.uniform(1, 8) * np.sin(curl) ** 2)
    return image + cover * (rng.uniform(1, 2) * _level(image, z) - image)


def fog(image, z, rng):
    clear = np.exp(-rng.uniform(0.5, 2.5) * (1.2 + (z * _spot(rng, 1)).real))
    return _blur(image, _radius_px(z) * rng.uniform(0.003, 0.02)) * clear + _level(image, z) * (
        1 - clear
    )


def splatter(image, z, rng):
    """Round drops on the lens, each a small lens itself."""
    for _ in range(rng.integers(4, 16)):
        offset, size = z - _spot(rng), rng.uniform(0.03, 0.2)
        cover = ((size - abs(offset)) / 0.02).clip(0, 1)
        behind = _warped(image, offset * _radius_px(z) * rng.uniform(-0.6, 0.6))
        image = image + cover * (
            rng.uniform(0.15, 0.6) * _blur(behind, 0.008 * _radius_px(z)) - image
        )
    return image


def drips(image, z, rng):
    """Thin blood that runs across the tissue."""
    z = z * cmath.rect(1, rng.uniform(0, math.tau)) + 0.03 * _lumps(z, rng, 12)
    for _ in range(rng.integers(3, 12)):
        offset = z - _spot(rng)
        gap = np.hypot(offset.real, offset.imag.clip(0)) / rng.uniform(0.01, 0.1)
        image = image * (1 - rng.uniform(0.5, 0.95) * np.exp(-(gap.clip(0, 3) ** 4)))
    return image


def starburst(image, z, rng):
    for _ in range(rng.integers(1, 5)):
        offset = z - _spot(rng)
        rays = np.cos(rng.integers(2, 7) * np.angle(offset) + rng.uniform(0, 3)) ** 30
        image = image + 255 * (0.3 + rays) / (0.1 + (abs(offset) / rng.uniform(0.02, 0.1)) ** 2)
    return image


def ghosts(image, z, rng):
    """The rings and discs of lens flare."""
    toward = _spot(rng)
    for _ in range(rng.integers(3, 8)):
        off = abs(z - toward * rng.uniform(-1, 1)) - rng.uniform(0.05, 0.5)
        shape = np.exp(-((off / 0.02) ** 2).clip(0, 20)) + 0.5 * (-off / 0.01).clip(0, 1)
        image = image + _level(image, z) * rng.uniform(0.2, 1.5) * shape
    return image


def shake(image, z, rng):
    """Along a bent path at a changing speed, up to two stripe periods long."""
    time = np.linspace(-0.5, 0.5, 200)
    path = (time + _spot(rng, 0.8) * time**2) * cmath.rect(1, rng.uniform(0, math.tau))
    path = (path - path.mean()) * rng.uniform(0.02, 0.16) * _radius_px(z)
    edges = np.arange(-60.5, 61)
    kernel = np.histogram2d(path.imag, path.real, (edges, edges))[0] / len(path)
    return cv2.filter2D(image, -1, kernel)


def spin(image, z, rng):
    """A turn, and a push along the axis."""
    pivot, rate = _spot(rng, 0.3), complex(rng.uniform(0, 0.06), rng.uniform(0.02, 0.2))
    steps = np.linspace(-0.5, 0.5, 17).tolist()
    return np.mean([_warped(image, (z - pivot) * _radius_px(z) * rate * t) for t in steps], 0)


KINDS = {
    "smoke": (wisps, fog),
    "blood": (splatter, drips),
    "glare": (starburst, ghosts),
    "motion blur": (shake, spin),
}


def spoilt(image, boundary, kind, rng):
    """Half of the blurs take the field stop with them; all else stays inside it."""
    y, x = np.indices(image.shape, np.float32)
    center, radius = boundary.center_px, boundary.radius_px
    z = ((x - center[0] + 1j * (y - center[1])) / radius).astype(np.complex64)
    result = kind(image.astype(np.float32), z, rng)
    if kind not in KINDS["motion blur"] or rng.random() < 0.5:
        result = image + (result - image) * ((1 - abs(z)) * radius / 8).clip(0, 1)
    return (result + rng.standard_normal(z.shape, np.float32)).round().clip(0, 255).astype(np.uint8)
