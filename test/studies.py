"""The measurements behind docs/figures.md that no command makes.

    OPENBLAS_NUM_THREADS=1 python test/studies.py NAME

The tests run some of them at a small size.
"""

import cmath
import collections
import dataclasses
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import cv2
import drawn
import numpy as np
import real_stripes
import safety
import spoilers
from helpers import depth_score, ssle

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.calibration.calibrate import calibrate_lens
from ssle_calib_ros.calibration.shots import Collector
from ssle_calib_ros.raw_camera import raw_camera
from ssle_calib_ros.tracker import Tracker
from ssle_common import geometry
from ssle_common.rig import load_rig, save_rig
from ssle_common.sources import open_source
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scope import SimulatedScope

WRONG_Q_RADII, BAD_SEAT_STRETCH = 0.015, 0.002


def shared(path):
    return Path(os.environ["SSLE_TEST_DATA"]) / path


def mounted(frame, q, squeeze, rng, slip=False, turn_deg=120, step_deg=8):
    """One frame, turned about `q` of its lens frame and stretched, with play in the coupler."""
    center, radius = complex(*frame.pose.boundary.center_px), frame.pose.boundary.radius_px
    pivot = center + radius * q * cmath.rect(1, frame.pose.notch_angle_rad)
    count, play = turn_deg // step_deg + 1, 0j
    slip_at = rng.integers(count) if slip else None
    for index in range(count):
        play += complex(*rng.normal(0, 0.1, 2))
        if index == slip_at:
            play += cmath.rect(rng.uniform(1, 15), rng.uniform(0, math.tau))
        z = (np.array((1, 1j, 0)) - pivot) * cmath.rect(1, math.radians(index * step_deg))
        x, y, origin = z + squeeze * z.conj() + pivot + play
        warp = np.array((x - origin, y - origin, origin)).view(float).reshape(3, 2).T.copy()
        image = frame.image.astype(np.float32)
        image = cv2.warpAffine(image, warp, image.shape[::-1], borderMode=cv2.BORDER_REFLECT)
        yield (
            (image + rng.standard_normal(image.shape, np.float32) / 2)
            .round()
            .clip(0, 255)
            .astype("u1")
        )


def verdicts(seed):
    """Every alarm raised on a right, a wrong and a badly seated lens of one random rig."""
    rng = np.random.default_rng(seed)
    rig = random_rig(rng)
    frame, q = SimulatedScope(rig, seed).frame(), complex(*rig.lens.rotation_center_radii)

    def sized(size):
        return cmath.rect(size, rng.uniform(0, math.tau))

    cases = {
        "right": mounted(frame, q, 0, rng, slip=seed % 2),
        "wrong lens": mounted(frame, q + sized(WRONG_Q_RADII), 0, rng),
        "badly seated": mounted(
            frame, q + sized(rng.uniform(0, 0.03)), sized(BAD_SEAT_STRETCH), rng
        ),
    }
    alarms = {}
    for case, images in cases.items():
        tracker = Tracker(rig)
        raised = {tracker.track(image).anomaly for image in images}
        alarms[case] = " and ".join(sorted(a.value for a in raised if a)) or "none"
    return alarms


def mountings(first_seed=21000, count=200):
    seeds = range(int(first_seed), int(first_seed) + int(count))
    tally = collections.Counter(pair for seed in seeds for pair in verdicts(seed).items())
    for (case, alarm), times in sorted(tally.items()):
        print(f"{case}: {alarm}: {times}")


def troubles(first_seed=1000, count=100):
    for trouble in drawn.TROUBLES:
        frames = (drawn.troubled(trouble, int(first_seed) + n) for n in range(int(count)))
        rim, notch = np.array([drawn.errors(s, Tracker().track(i)) for s, i in frames], float).T
        print(
            f"{trouble}: rim {np.nanmean(rim):.2f}, at most {np.nanmax(rim):.2f} px, "
            f"{np.isnan(rim).sum()} missed; notch at most {np.nanmax([0, *notch]):.2f} degrees, "
            f"{np.isnan(notch).sum()} missed"
        )


def calibrated_depth(seed, folder, frames=4, size="1440x1080"):
    """Through the commands: (mean error in mm, coverage) with the calibrated and the true rig.

    The optics, period and baseline direction are random. The range is near the reference rig's.
    """
    rig = random_rig(np.random.default_rng(seed))
    scale = 0.14 / rig.working_range_m[1]
    position_m = tuple(scale * p for p in rig.projector.position_m)
    rig = dataclasses.replace(
        rig,
        projector=dataclasses.replace(rig.projector, position_m=position_m),
        working_range_m=tuple(scale * z for z in rig.working_range_m),
    )
    save_rig(rig, true := folder / "true.yaml")
    board = ("--board", "11x8", "--square-mm", 4)
    common = ("--rig", true, "--seed", seed, "--size", size)
    ssle("simulate", "-o", folder / "boards", *common, "--frames", 9, *board)
    ssle("simulate", "-o", folder / "scenes", *common, "--frames", frames)
    ssle("calibrate", folder / "boards", *board, "-o", folder / "rig.yaml")
    scores = []
    for path in (folder / "rig.yaml", true):
        ssle("depth", folder / "scenes", "--rig", path, "-o", folder / "depth")
        scores.append(depth_score(folder / "scenes", folder / "depth"))
    return scores


def rigs(first_seed=30000, count=12):
    scores = []
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        with tempfile.TemporaryDirectory() as folder:
            scores.append(np.ravel(calibrated_depth(seed, Path(folder))))
        print(seed, scores[-1].round(3), flush=True)
    print("mean error and coverage, calibrated then true:", np.mean(scores, 0).round(3))


def held_out_errors(folder):
    """Leaving out each dot-grid frame in turn: its rms error in px under our lens and OpenCV's.

    Both are judged on the dots that OpenCV finds, with only the board's pose fitted to them.
    """
    board = Board(3, 11, 0.001, "asymmetric-dots")
    collector = Collector([board], False, print)
    collector.add_images(f for f in open_source(folder).frames() if f.name.startswith("endocal"))
    shots, points = collector.shots, (1000 * board.points_m).astype(np.float32)
    dots = {s: cv2.findCirclesGrid(s.image, (3, 11), flags=2)[1].reshape(-1, 2) for s in shots}

    def error_px(shot, K, D):
        pose = cv2.solvePnP(points, dots[shot], K, D)[1:]
        gaps = cv2.projectPoints(points, *pose, K, D)[0].reshape(-1, 2) - dots[shot]
        return math.sqrt((gaps**2).sum(1).mean())

    errors = []
    for shot in shots:
        others = [other for other in shots if other is not shot]
        optics = calibrate_lens(others).optics
        ours = raw_camera(optics.lens, Tracker(optics).track(shot.image).pose)
        seen, size = [dots[other] for other in others], shot.image.shape[::-1]
        theirs = cv2.calibrateCamera([points] * len(others), seen, size, None, None)[1:3]
        errors.append((error_px(shot, ours.K, ours.D), error_px(shot, *theirs)))
    return np.array(errors)


def held_out():
    errors = held_out_errors(shared("real/boundary"))
    print(errors.T.round(3), "rms, ours then OpenCV's:", np.sqrt((errors**2).mean(0)).round(3))


def opencv_gap_px(lens, pose, K, model, D, size=(1440, 1080), every=8):
    """The most that OpenCV's rectification, as `image_proc` calls it, differs within the field."""
    coarse, cells = np.diag((1 / every, 1 / every, 1)) @ K, (size[0] // every, size[1] // every)
    module = cv2.fisheye if model == "equidistant" else cv2
    mapped = module.initUndistortRectifyMap(K, np.array(D), np.eye(3), coarse, cells, cv2.CV_32FC1)
    y, x = every * np.indices(cells[::-1])
    rays = geometry.rotate((x - K[0, 2]) / K[0, 0], (y - K[1, 2]) / K[1, 1], -pose.notch_angle_rad)
    field = geometry.ray_to_field(lens, *rays)
    return np.hypot(*np.subtract(mapped, pose.field_to_pixel(*field)))[np.hypot(*field) < 1].max()


def video_gaps_px(path):
    """For each frame, between the filtered boundary and that frame's own."""
    tracker, images = Tracker(), (frame.load() for frame in open_source(path).frames())
    return [tracker.track(i).boundary.distance_px(Tracker().track(i).boundary) for i in images]


def video():
    gaps = video_gaps_px(shared("real/video/laparoscopy.mp4"))
    print(f"{len(gaps)} frames: {np.mean(gaps):.2f} px on average, at most {max(gaps):.2f}")


def timing():
    """Median, mean and 95th percentile in ms at 1440x1080, over a turn that speeds and slows."""
    cv2.setNumThreads(1)
    rig, angles = load_rig("reference"), np.radians(90 * np.sin(np.arange(60) * math.tau / 60))
    striped, white = SimulatedScope(rig, 40000), drawn.Drawn((1440, 1080), 716 + 538j, 470)
    cases = {
        "stripes": (rig, [striped.frame(angle).image for angle in angles]),
        "white light, a cusp, no rig": (None, [white.turned(0.02, a).image() for a in angles]),
        "cropped, no notch": (None, [white.but(radius=700, marks=()).image(n) for n in range(60)]),
    }
    for name, (optics, images) in cases.items():
        for cold in (False, True):
            tracker, times_ms = Tracker(optics), []
            for image in images * 6:
                if cold:
                    tracker.reset()
                start_s = time.perf_counter()
                assert tracker.track(image).boundary
                times_ms.append(1000 * (time.perf_counter() - start_s))
            figures = (np.median(times_ms), np.mean(times_ms[60:]), np.percentile(times_ms, 95))
            print(name, "cold" if cold else "following", np.round(figures, 2))


def show(name, frames):
    scores = safety.score(load_rig("reference"), frames)
    print(f"{name}, {len(frames)}:", *(f"{k} {v:.4f}" for k, v in scores.items()), flush=True)


def degraded():
    frames = safety.path_traced(shared("rendered/depth"))
    for name in safety.DEGRADED:
        show(name, safety.degraded(frames, name))


def hazards(first_seed=68000, count=150):
    seeds = range(int(first_seed), int(first_seed) + int(count))
    own = safety.simulated(load_rig("reference"), seeds)
    for source, frames in (
        ("own", own),
        ("traced", 3 * safety.path_traced(shared("rendered/depth"))),
    ):
        for name, kinds in spoilers.KINDS.items():
            show(f"{source} {name}", safety.spoilt(frames, kinds, seeds[0]))


def wrong_rigs(first_seed=69000, count=100):
    rig, seeds = load_rig("reference"), range(int(first_seed), int(first_seed) + int(count))
    for name in safety.OTHER_RIGS:
        show(name, safety.of_other_rigs(rig, name, seeds))
    show("mirrored", [(i[:, ::-1].copy(), *rest) for i, *rest in safety.simulated(rig, seeds)])


def ranges(first_seed=62000, count=40):
    rig, seeds = load_rig("reference"), range(int(first_seed), int(first_seed) + int(count))
    for range_m in ((0.01, 0.03), (0.02, 0.06), (0.035, 0.1), (0.1, 0.3), (0.16, 0.6)):
        show(range_m, safety.simulated(rig, seeds, range_m=range_m))
    show(
        "near instruments",
        safety.with_near_instruments(rig, range(seeds[0], seeds[0] + 3 * len(seeds))),
    )


def stripes():
    errors = real_stripes.all_errors(shared("real/stripes"))
    for period in (16, 32, 64):
        errors["both", period] = np.hstack([errors[f"capture_{n}", period] for n in (2, 3)])
    for case, each in errors.items():
        print(*case, "median, plain then corrected:", np.median(abs(each), 1).round(4))


if __name__ == "__main__":
    tracking = (held_out, mountings, rigs, timing, troubles, video)
    studies = {f.__name__: f for f in (*tracking, degraded, hazards, ranges, stripes, wrong_rigs)}
    if len(sys.argv) < 2 or sys.argv[1] not in studies:
        sys.exit(f"usage: studies.py {'|'.join(studies)} [FIRST_SEED [COUNT]]")
    studies[sys.argv[1]](*sys.argv[2:])
