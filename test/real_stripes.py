"""The phase stage on frames of a real projector, whose rows were decoded from a full gray code."""

import itertools
import json

import cv2
import numpy as np
import torch
from torch.nn.functional import pixel_unshuffle

from ssle_ros.depth.carrier import CELLS_PER_PERIOD, SAMPLES_PER_CELL
from ssle_ros.depth.model.features import Demodulator, wrap
from ssle_ros.training.checkpoint import checkpoint_path, load_checkpoint


def row_errors_periods(folder, capture, period, network):
    """Plain and corrected, at each cell with a known row.

    Only the calibration and the board's distance are given. The carrier is what a wall square to
    the camera shows at that distance, as for a scope.
    """
    rig = json.loads((folder / "calibration.json").read_text())
    frame, plane = rig["frames"][f"period_{period}.png"], rig["captures"][capture]["board_plane"]
    camera, projector = (
        [np.array(rig[name][key]) for key in ("matrix", "distortion")]
        for name in ("camera", "projector")
    )
    R, t, per_period = (
        np.array(rig["rotation"]),
        rig["translation"],
        CELLS_PER_PERIOD * SAMPLES_PER_CELL,
    )
    steps = (
        np.arange(0, rig["projector"]["pattern_width"] * per_period // period) * period / per_period
    )
    rows, columns = np.meshgrid(steps, steps)
    pattern = np.dstack((columns, rows)).reshape(-1, 1, 2) * rig["projector"]["pattern_scale"]
    rays = np.c_[cv2.undistortPoints(pattern, *projector).reshape(-1, 2), np.ones(rows.size)] @ R
    origin = -R.T @ t
    points = origin + rays * (plane["distance"] / plane["normal"][2] - origin[2]) / rays[:, 2:]
    pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), *camera)[0]
    pixels = pixels.reshape(*rows.shape, 2).astype(np.float32)

    image = cv2.imread(str(folder / capture / f"period_{period}.png"), cv2.IMREAD_GRAYSCALE)
    samples = torch.tensor(cv2.remap(image, pixels, None, cv2.INTER_LINEAR) / 255).float()
    middle = np.s_[
        SAMPLES_PER_CELL // 2 :: SAMPLES_PER_CELL, SAMPLES_PER_CELL // 2 :: SAMPLES_PER_CELL
    ]
    # A row's centre lies half a row into its stripe.
    carrier = torch.tensor((rows[middle] - frame["first_bright_row"] + 0.5) / period % 1).float()
    # Every cell lies well inside the lit disc and the field stop.
    cell_maps = torch.stack((carrier, *(torch.full_like(carrier, v) for v in (5, 0, 5))))[None]
    inputs = pixel_unshuffle(samples[None, None], SAMPLES_PER_CELL), cell_maps
    with torch.no_grad():
        phases = torch.cat((Demodulator()(*inputs)[1], network(*inputs).phase))[:, 0]

    decoded = cv2.imread(str(folder / capture / "projector_row.png"), cv2.IMREAD_UNCHANGED)
    true_rows = cv2.remap(decoded, pixels[middle].copy(), None, cv2.INTER_NEAREST)
    errors = wrap(phases + torch.tensor((rows[middle] - true_rows) / period))
    return errors.numpy()[:, true_rows > 0]


def all_errors(folder):
    network = load_checkpoint(checkpoint_path("shipped"))[0]
    cases = itertools.product(("capture_2", "capture_3"), (16, 32, 64))
    return {case: row_errors_periods(folder, *case, network) for case in cases}
