import json
import math
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from plyfile import PlyData

from ssle_common.bags.writer import bag_writer
from ssle_common.ros import records

SSLE = [sys.executable, "-c", "from ssle_cli.main import ssle; ssle()"]
ROOT = Path(__file__).parents[1]


def ssle(*arguments, status=0):
    result = subprocess.run(
        [*SSLE, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr
    return result


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def read_ply(path):
    vertex = PlyData.read(path)["vertex"]
    return np.stack([vertex[axis] for axis in "xyz"], 1)


def truth_of(folder):
    return json.loads((folder / "truth.json").read_text())


def pixels_of(points_m, truth):
    """By a projection that shares no code with the product's."""
    u = points_m[:, :2] / points_m[:, 2:]
    d = 2 * u / (1 + np.sqrt(1 - 4 * truth["xi"] * (u**2).sum(1, keepdims=True)))
    return truth["focal_px"] * d + truth["principal_point"]


def cloud_errors_mm(points_m, folder, name):
    """Against a set's true depth."""
    x, y = pixels_of(points_m, truth_of(folder)[name]).round().astype(int).T
    true_mm = cv2.imread(str(folder / "depth" / f"{name}.png"), cv2.IMREAD_UNCHANGED)[y, x] / 50
    return abs(1000 * points_m[:, 2] - true_mm)[true_mm > 0]


def depth_score(folder, results):
    """The mean error in mm and the coverage, both as docs/figures.md defines them."""
    errors, coverage = [], []
    for name, truth in truth_of(folder).items():
        points_m = read_ply(results / f"{name}.ply")
        field = (pixels_of(points_m, truth) - truth["center"]) / truth["radius"]
        core = np.hypot(*field.T) < 0.85
        errors.append(cloud_errors_mm(points_m[core], folder, name))
        y, x = np.mgrid[-56:56, -56:56] + 0.5
        cells = np.count_nonzero(np.hypot(abs(x) - 0.5, abs(y) - 0.5) < 0.85 * 56)
        coverage.append(len(np.unique(np.floor(56 * field[core]), axis=0)) / cells)
    return np.concatenate(errors).mean(), np.mean(coverage)


def rim_error_px(circle, center, radius):
    return math.dist(circle.center_px, center) + abs(circle.radius_px - radius)


def angle_error_deg(a_rad, b_rad):
    return abs(math.degrees(math.remainder(a_rad - b_rad, math.tau)))


def without_notch(frame):
    """The frame with everything outside its boundary as dark as its corner."""
    y, x = np.indices(frame.image.shape)
    outside = np.hypot(*frame.pose.pixel_to_field(x, y)) > 1.004
    return np.where(outside, frame.image[:20, :20].mean().round(), frame.image).astype(np.uint8)


def write_images(path, stamped, storage="mcap"):
    with bag_writer(path, storage) as write:
        for stamp_ns, image in stamped:
            write("camera/image_raw", stamp_ns, records.image(image, records.header(stamp_ns)))


def write_bag(path, images, rolls_rad=()):
    """Images 0.1 s apart, and an encoder on /roll."""
    with bag_writer(path, "sqlite3") as write:
        for n, image in enumerate(images):
            stamp_ns = (10 + n) * 10**8
            write("/image", stamp_ns, records.image(image, records.header(stamp_ns)))
            for roll_rad in rolls_rad[n : n + 1]:
                write("/roll", stamp_ns, records.joints({"scope": roll_rad}, stamp_ns))
