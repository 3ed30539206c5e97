"""Frames of ordinary white-light endoscopes, drawn with none of the product's geometry."""

import cmath
import dataclasses
import math

import cv2
import numpy as np

# Each gives the height of the stop's edge, in radii, at an angle from the mark's middle.
MARKS = {
    "cusp": lambda a: 0.055 * np.exp(-abs(a) / 0.018),
    "triangle": lambda a: 0.045 * (1 - abs(a) / math.radians(2.5)).clip(0),
    "block": lambda a: 0.03 * ((0.035 - abs(a)) / 0.004).clip(0, 1),
    "dome": lambda a: 0.04 * np.sqrt((1 - (a / 0.055) ** 2).clip(0)),
}


@dataclasses.dataclass(frozen=True)
class Drawn:
    """Points are complex. The lens frame's point z lies at `center + radius * to_image(z)`."""

    size: tuple = (800, 600)
    center: complex = 402.3 + 297.6j
    radius: float = 260.4
    angle: float = 0.9
    marks: tuple = (("cusp", 0.0),)
    stop: complex = 0j
    """The field stop's own stretch, which turns with it."""
    squeeze: complex = 0j
    """A stretch of the whole image: pixels that are not square, or a tilted scope."""
    black: float = 4
    blur: float = 0.9
    noise: float = 1.0

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def to_image(self, z):
        z = z * cmath.rect(1, self.angle)
        return z + self.squeeze * np.conj(z)

    def turned(self, q, angle):
        after = self.but(angle=self.angle + angle)
        return after.but(center=self.center + self.radius * (self.to_image(q) - after.to_image(q)))

    def field(self):
        """Each pixel's point of the lens frame."""
        x, y = (np.arange(side, dtype=np.float32) for side in self.size)
        offsets = (x + np.complex64(1j) * y[:, None] - self.center) / self.radius
        return unstretch(offsets, self.squeeze) * cmath.rect(1, -self.angle)

    def opening(self):
        z = unstretch(self.field(), self.stop)
        opening = (abs(z) < 1).astype(np.float32)
        near = abs(abs(z) - 1.03) < 0.05
        # Four samples a pixel, each a ramp a pixel wide, keep even a steep flank smooth.
        fine = z[near][:, None] + np.array((1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j)) / (4 * self.radius)
        edge = np.ones(fine.shape)
        for kind, at in self.marks:
            edge += MARKS[kind](np.angle(fine * cmath.rect(1, -at)))
        opening[near] = ((edge - abs(fine)) * self.radius + 0.5).clip(0, 1).mean(1)
        return cv2.GaussianBlur(opening, (0, 0), self.blur)

    def image(self, seed=0, scene=None):
        rng = np.random.default_rng(seed)
        scene = tissue(rng, self.size) if scene is None else scene
        noise = self.noise * rng.standard_normal(self.size[::-1], np.float32)
        return (self.black + scene * self.opening() + noise).round().clip(0, 255).astype(np.uint8)


def unstretch(z, stretch):
    return (z - stretch * np.conj(z)) / (1 - abs(stretch) ** 2)


def tissue(rng, size):
    coarse, fine = rng.uniform(40, 220, (7, 9)), rng.uniform(0.9, 1.1, (50, 70))
    coarse, fine = (cv2.resize(a.astype("f4"), size, interpolation=2) for a in (coarse, fine))
    return coarse * fine


def random_scope(rng):
    radius = rng.uniform(215, 275)
    center = 400 + 300j + complex(*rng.uniform(-8, 8, 2))
    return Drawn(
        center=center,
        radius=radius,
        angle=rng.uniform(0, math.tau),
        blur=rng.uniform(0.7, 1.8),
        noise=rng.uniform(0.5, 2),
    )


def _cropped(rng, scope, scene):
    """A sixth of the rim, in the corners or along one side."""
    center = scope.center if rng.random() < 0.6 else complex(*rng.uniform((250, 260), (330, 340)))
    for radius in range(300, 900):
        rim = center + radius * np.exp(1j * np.linspace(0, math.tau, 720))
        if ((abs(rim.real - 400) < 400) & (abs(rim.imag - 300) < 300)).mean() < 1 / 6 + 0.005:
            break
    return scope.but(center=center, radius=radius + 0.3, marks=()), scene


def _dark_rim(rng, scope, scene):
    """Over half the rim lies in front of tissue that returns no light."""
    across = (scope.field() * cmath.rect(1, rng.uniform(-1, 1))).real
    return scope, scene * ((across - 0.05) * 3).clip(0, 1) ** 2 if rng.random() < 0.5 else (
        scene * (1.04 - abs(scope.field()) ** 2).clip(0.04, 1)
    )


def _instruments(rng, scope, scene):
    for level in (0, 250, 8):
        far = scope.center + 1.5 * scope.radius * scope.to_image(
            cmath.rect(1, rng.uniform(0.7, 5.6))
        )
        near = scope.center + complex(*rng.uniform(-60, 60, 2))
        ends = ((round(p.real), round(p.imag)) for p in (far, near))
        cv2.line(scene, *ends, level, int(rng.uniform(50, 130)))
    return scope, cv2.GaussianBlur(scene, (0, 0), 2)


def _trocar(rng, scope, scene):
    """A dim tube around a bright, round opening."""
    within = abs(scope.field() - complex(*rng.uniform(-0.2, 0.2, 2))) < rng.uniform(0.4, 0.75)
    return scope, cv2.GaussianBlur(
        np.where(within, scene, np.float32(rng.uniform(8, 60))), (0, 0), 1.5
    )


def _ellipse(rng, scope, scene):
    stop = cmath.rect(rng.uniform(0.003, 0.08), rng.uniform(0, math.tau))
    return scope.but(stop=stop, radius=0.9 * scope.radius), scene


def _pixels(rng, scope, scene):
    return scope.but(squeeze=rng.uniform(-0.15, 0.15), radius=0.85 * scope.radius), scene


def _overlays(rng, image):
    cv2.putText(image, "HD 16:9 REC", (5, 40), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 255, 3)
    cv2.putText(image, "12:03:55", (int(rng.uniform(0, 600)), 570), 0, 1, 230, 2)
    cv2.circle(image, (750, 545), 38, 200, -1)
    cv2.rectangle(image, (0, 150), (70, 450), 120, -1)
    return image


def _compressed(rng, image):
    return cv2.imdecode(cv2.imencode(".jpg", image, (1, int(rng.uniform(25, 60))))[1], 0)


TROUBLES = {
    "plain": (None, None),
    "a sixth in view": (_cropped, None),
    "dark at the rim": (_dark_rim, None),
    "instruments": (_instruments, None),
    "trocar": (_trocar, None),
    "black level": (lambda rng, scope, scene: (scope.but(black=rng.uniform(16, 60)), scene), None),
    "overlays": (None, _overlays),
    "compression": (None, _compressed),
    "elliptical stop": (_ellipse, None),
    "pixels not square": (_pixels, None),
}


def troubled(trouble, seed):
    """A random scope, and its frame with this trouble."""
    rng, (before, after) = np.random.default_rng(seed), TROUBLES[trouble]
    scope = random_scope(rng)
    scene = tissue(rng, scope.size)
    if before:
        scope, scene = before(rng, scope, scene)
    image = scope.image(seed, scene)
    return scope, after(rng, image) if after else image


def errors(scope, track):
    """Of the rim in pixels and the notch in degrees; None for what was not found."""
    if track.boundary is None:
        return None, None
    rim_px = abs(complex(*track.boundary.center_px) - scope.center)
    rim_px += abs(track.boundary.radius_px - scope.radius)
    if track.notch_angle_rad is None:
        return rim_px, None
    turn = track.notch_angle_rad - cmath.phase(scope.to_image(1 + scope.stop))
    return rim_px, abs(math.degrees(math.remainder(turn, math.tau)))
