"""A frame that takes part in the reconstruction: its depth, its texture and its pose."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.interpolate import BSpline

from ssle_common.geometry import DEPTH_SIZE_PX, Pinhole

SIZE_PX = DEPTH_SIZE_PX
KNOTS = 12
"""Along each side of the spline that bends a predicted depth."""
SPLINE = (
    BSpline.design_matrix(np.linspace(2, KNOTS, SIZE_PX), np.arange(KNOTS + 3.0), 2)
    .toarray()
    .astype(np.float32)
)
"""`(SIZE_PX, KNOTS)`: each knot's share of each row or column."""
NORMAL_BLUR_PX = 2.0


@dataclass(frozen=True)
class Surface:
    """A depth image. Arrays are float32 `(SIZE_PX, SIZE_PX)`."""

    camera: Pinhole
    depth: np.ndarray
    """NaN where unknown."""
    stddev_share: np.ndarray
    """Of the depth."""

    @cached_property
    def rays(self) -> np.ndarray:
        return cv2.merge((*self.camera.rays(), np.ones_like(self.depth)))

    @cached_property
    def normals(self) -> np.ndarray:
        """NaN beside holes."""
        inverse = masked_blur(1 / self.depth, self.depth > 0, NORMAL_BLUR_PX)
        inverse[cv2.erode((self.depth > 0).view(np.uint8), np.ones((5, 5))) == 0] = np.nan
        # A plane's inverse depth is linear in the ray, with the normal as its coefficients.
        ny, nx = (slope * self.camera.focal_px for slope in np.gradient(inverse))
        nz = inverse - nx * self.rays[..., 0] - ny * self.rays[..., 1]
        return cv2.merge((nx, ny, nz)) / np.sqrt(nx * nx + ny * ny + nz * nz)[..., None]


@dataclass(eq=False)
class Keyframe:
    surface: Surface
    T_map_view: np.ndarray
    texture: "Texture | None" = None
    """None for a view of the map itself."""
    bend: np.ndarray | None = None
    """`(KNOTS²,)`: what geometry adds to the log of a predicted depth. None if it is measured."""
    T_base_view: np.ndarray | None = None
    """As the arm reports it, once that is trusted and the map is in its frame."""

    def depth(self) -> np.ndarray:
        if self.bend is None:
            return self.surface.depth
        bend = self.bend.reshape(KNOTS, KNOTS).astype(np.float32)
        return self.surface.depth * np.exp(SPLINE @ bend @ SPLINE.T)

    def points(self) -> np.ndarray:
        return self.surface.rays * self.depth()[..., None]


@dataclass(frozen=True)
class Texture:
    """What of an image is fixed to the tissue."""

    coarse: np.ndarray
    """uint8, about 128. It matches from far off, but shading and highlights bias it."""
    fine: np.ndarray
    usable: np.ndarray
    """bool."""


def masked_blur(values: np.ndarray, known: np.ndarray, sigma_px: float) -> np.ndarray:
    """Three box filters, which are nearly a Gaussian and cost the same at any width."""
    both = cv2.merge((np.where(known, values, 0).astype(np.float32), known.astype(np.float32)))
    for _ in range(3):
        both = cv2.blur(both, (2 * round(sigma_px) + 1,) * 2)
    return both[..., 0] / np.maximum(both[..., 1], 1e-6)


def project(points: np.ndarray, camera: Pinhole) -> np.ndarray:
    """`(..., 3)` to float32 `(..., 2)` pixels; far outside for NaN, or for what lies behind."""
    z = points[..., 2]
    gain = camera.focal_px / np.where(z > 1e-6, z, np.float32(np.nan))
    pixels = np.stack((points[..., 0] * gain, points[..., 1] * gain), -1) + (camera.size_px - 1) / 2
    return np.fmin(np.fmax(pixels, -1e4), 1e4).astype(np.float32, copy=False)


def sample(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """A float32 image at `(n, 2)` pixels, by bilinear interpolation; NaN outside."""
    nowhere = (np.nan,) * 4
    return cv2.remap(image, pixels[None], None, cv2.INTER_LINEAR, borderValue=nowhere)[0]
