"""Simulated sweeps on disk, and how near a reconstruction comes to them."""

import math

import cv2
import numpy as np
from helpers import truth_of
from scipy.optimize import minimize_scalar
from scipy.spatial import cKDTree

from ssle_common.bags.writer import bag_writer
from ssle_common.robot.poses import apply, link_of
from ssle_common.ros import records
from ssle_ros.sim.scope import SimulatedScope

START_NS, STEP_NS = 10**9, 10**8


def sweep_frames(rig, seed, count, white=False, loop=20, turn_deg=0, size=(720, 540)):
    scope = SimulatedScope(rig, seed, size)
    if white:
        scope.use_white_light()
    path = scope.sweep()
    return [
        scope.frame(n * math.radians(turn_deg), path(math.tau * n / loop)) for n in range(count)
    ]


def true_poses(folder):
    return np.array([truth["T_world_optical"] for truth in truth_of(folder).values()])


def true_surface_mm(folder, T_target_world):
    """All that the frames saw, and a sample of what they saw within 0.85 radii."""
    surface, core = [], []
    for name, truth in truth_of(folder).items():
        depth_mm = cv2.imread(str(folder / "depth" / f"{name}.png"), cv2.IMREAD_UNCHANGED) / 50
        pixels = np.argwhere(depth_mm > 0)[:, ::-1]
        d = (pixels - truth["principal_point"]) / truth["focal_px"]
        rays = np.c_[d / (1 + truth["xi"] * (d * d).sum(1, keepdims=True)), np.ones(len(d))]
        points_m = rays * depth_mm[depth_mm > 0, None] / 1000
        surface.append(1000 * apply(T_target_world @ truth["T_world_optical"], points_m))
        core.append(surface[-1][np.hypot(*(pixels - truth["center"]).T) < 0.85 * truth["radius"]])
    return np.concatenate(surface), np.concatenate(core)[::97]


def cloud_score(points_m, folder, rescale=False, T_target_world=None):
    """The mean distance to the truth in mm, and the shares of it within 1 and 5 mm of the cloud.

    The cloud is in the first frame's optical frame, unless another is given.
    """
    T = np.linalg.inv(true_poses(folder)[0]) if T_target_world is None else T_target_world
    (surface, core), cloud = true_surface_mm(folder, T), 1000 * points_m.astype(float)
    tree = cKDTree(surface, balanced_tree=False, compact_nodes=False)
    some = np.random.default_rng(0).permutation(cloud)[:3000]
    scale = np.median(core[:, 2]) / np.median(some[:, 2]) if rescale else 1
    if rescale:
        bounds = (0.9 * scale, 1.1 * scale)
        scale = minimize_scalar(lambda s: tree.query(s * some[:300])[0].mean(), bounds=bounds).x
    gaps = cKDTree(scale * cloud).query(core, distance_upper_bound=5)[0]
    return tree.query(scale * some)[0].mean(), np.mean(gaps < 1), np.mean(gaps < 5)


def write_arm_bag(path, images, T_base_mount, mount="ssle_head_link"):
    """The arm's samples lie either side of each image's stamp, below one static link."""
    T_tool_mount = np.eye(4)[[1, 2, 0, 3]] + np.eye(4, k=3) * 0.3

    def tf(stamp_ns, *link):
        return records.tf([link_of(*link)], stamp_ns)

    with bag_writer(path, "sqlite3") as write:
        write("/tf_static", 0, tf(0, "tool0", mount, T_tool_mount))
        for n, (image, T) in enumerate(zip(images, T_base_mount, strict=True)):
            stamp_ns = START_NS + n * STEP_NS
            write("/tf", stamp_ns, tf(stamp_ns + 10**18, "base_link", "on_another_clock", T))
            write("/image", stamp_ns, records.image(image, records.header(stamp_ns)))
            for at_ns in (stamp_ns - 10**6, stamp_ns + 10**6):
                write(
                    "/tf", at_ns, tf(at_ns, "base_link", "tool0", T @ np.linalg.inv(T_tool_mount))
                )
