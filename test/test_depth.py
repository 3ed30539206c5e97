import dataclasses
import math

import cv2
import numpy as np
import pytest
import safety
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ssle_common import geometry
from ssle_common.errors import InputError
from ssle_common.geometry import DEPTH_SIZE_PX, Pinhole
from ssle_common.resources import resource
from ssle_common.rig import Mask
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.estimator import DepthEstimator
from ssle_ros.depth.model.stage import DepthStage
from ssle_ros.pipeline import Pipeline
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scope import SimulatedScope
from ssle_ros.training.checkpoint import load_checkpoint


def core(rig):
    return safety.core(rig, 0.75)


def wall(rig, depth_m):
    """The rectified image of a flat wall, drawn without the simulator."""
    x, y = Pinhole.covering(rig.lens, 2048).lens_rays()
    mask_x, mask_y = geometry.point_to_mask(rig.projector, (x * depth_m, y * depth_m, depth_m))
    bright = np.sin(math.tau * geometry.stripe_coordinate(rig, mask_y)) > 0
    level = 15 + (40 + 110 * bright) * (np.hypot(mask_x, mask_y) < rig.projector.lit_radius)
    level = level * (np.hypot(*geometry.ray_to_field(rig.lens, x, y)) < 1.0)
    soft = cv2.GaussianBlur(level.astype(np.float32), (0, 0), 6)
    return cv2.resize(soft, (512, 512), interpolation=cv2.INTER_AREA).round().astype(np.uint8)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.floats(0, 1))
def test_triangulation_inverts_the_projection(seed, share):
    rig = random_rig(np.random.default_rng(seed))
    carrier, depth_m = Carrier(rig), np.interp(share, (0, 1), rig.working_range_m)
    disparity = carrier.disparity(Pinhole.covering(rig.lens, DEPTH_SIZE_PX).lens_rays(), depth_m)
    inverse = np.polyval(carrier.maps().inverse_depth[::-1], disparity)
    assert abs(1 / inverse / depth_m - 1)[core(rig)].max() < 0.0005


@pytest.mark.parametrize("depth_m", [0.058, 0.08, 0.11, 0.14])
def test_a_wall_is_measured_across_the_range(rig, pipeline, depth_m):
    frame = pipeline.estimator.estimate(wall(rig, depth_m))
    measured = frame.depth_m[core(rig)]
    assert np.isfinite(measured).mean() > 0.95
    assert np.nanmean(abs(measured - depth_m)) < 0.0003
    assert frame.nearest_m == pytest.approx(depth_m, rel=0.03)


@pytest.mark.parametrize("depth_m", [0.025, 0.035, 0.042, 0.05])
def test_a_wall_that_is_too_near_is_never_reported_far(rig, pipeline, depth_m):
    frame = pipeline.estimator.estimate(wall(rig, depth_m))
    assert frame.nearest_m == -math.inf
    assert not np.isfinite(frame.depth_m).any()
    assert np.isnan(frame.points_m()).all()


@pytest.mark.parametrize("depth_m", [0.17, 0.25, 0.4])
def test_a_wall_beyond_the_range_is_a_hole(rig, pipeline, depth_m):
    assert np.isnan(pipeline.estimator.estimate(wall(rig, depth_m)).depth_m).all()


def test_a_turning_scope_gives_submillimetre_depth_and_an_honest_stddev(rig, pipeline, turning):
    for frame in turning:
        depth = pipeline.measure(frame.image).depth
        valid = np.isfinite(depth.depth_m)
        error_m = abs(depth.depth_m - frame.rectified_depth_m)[valid]
        assert valid[core(rig)].mean() > 0.85 and error_m.mean() < 0.0006
        assert 0.75 < np.mean(error_m < 2 * depth.stddev_m[valid]) < 0.999
        np.testing.assert_array_equal(np.isfinite(depth.stddev_m), valid)


def test_the_same_weights_serve_rigs_that_training_never_saw():
    coverage = []
    for seed in range(10**6, 10**6 + 8):
        rig = random_rig(np.random.default_rng(seed))
        frame = SimulatedScope(rig, seed, (960, 720)).frame()
        error = abs(Pipeline(rig).measure(frame.image).depth.depth_m / frame.rectified_depth_m - 1)
        measured = np.isfinite(error)
        coverage.append(measured[core(rig)].mean())
        # A stripe across the notch may cost a frame, but must not bend its depth.
        assert not measured.any() or error[measured].mean() < 0.01
    assert np.median(coverage) > 0.8


def test_frames_without_this_rigs_stripes_give_no_depth(rig, pipeline):
    rng, striped = np.random.default_rng(0), wall(rig, 0.09)
    board = np.kron(np.indices((16, 16)).sum(0) % 2, np.full((32, 32), 200)).astype(np.uint8)
    for image, words in (
        (rng.integers(0, 256, (512, 512), np.uint8), "no stripes"),
        (cv2.resize(rng.integers(0, 256, (50, 50), np.uint8), (512, 512)), "no stripes"),
        (rng.integers(1, 4, (512, 512), np.uint8), "is the projector on"),
        (board, "no stripes"),
        (np.ascontiguousarray(striped.T), "another direction"),
        (wall(dataclasses.replace(rig, mask=Mask(0.09)), 0.09), "another period"),
        (wall(dataclasses.replace(rig, mask=Mask(0.035)), 0.09), "another period"),
    ):
        frame = pipeline.estimator.estimate(image)
        assert words in frame.problem and math.isnan(frame.nearest_m)


def test_a_mirrored_camera_gives_no_depth_until_it_is_put_right(pipeline, turning):
    for frame in turning:
        depth = pipeline.measure(frame.image[:, ::-1].copy()).depth
        assert not np.isfinite(depth.depth_m).any()
    assert pipeline.measure(turning[0].image).depth.problem is None


@pytest.mark.parametrize("depth_m", [0.065, 0.08, 0.11])
def test_a_wrong_stripe_phase_gives_no_depth(rig, pipeline, depth_m):
    shifted = dataclasses.replace(rig, mask=Mask(rig.mask.period, 0.5))
    assert not np.isfinite(pipeline.estimator.estimate(wall(shifted, depth_m)).depth_m).any()


def test_stripes_lost_to_blur_or_glare_give_no_depth(rig, pipeline):
    # These may read as too near, which is how they often come about.
    for image in (
        cv2.GaussianBlur(wall(rig, 0.09), (0, 0), 12),
        np.full((512, 512), 255, np.uint8),
    ):
        assert not np.isfinite(pipeline.estimator.estimate(image).depth_m).any()


def test_the_shipped_graph_is_the_shipped_checkpoint(rig, pipeline, turning):
    rectified = pipeline.rectifier.rectify(turning[0].image, turning[0].pose)
    stage = DepthStage(load_checkpoint(resource("models/depth.safetensors"))[0])
    with torch.no_grad():
        inputs = map(torch.from_numpy, (rectified, *vars(Carrier(rig).maps()).values()))
        expected = stage(*inputs)[0].numpy()
    depth_m = pipeline.estimator.backend.run(rectified)[0]
    assert np.mean(np.isnan(depth_m) != np.isnan(expected)) < 0.001
    assert np.nanpercentile(abs(depth_m - expected), 99) < 1e-5


def test_a_damaged_model_is_named(rig, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(b"junk")
    with pytest.raises(InputError, match=r"bad\.onnx"):
        DepthEstimator(rig, tmp_path / "bad.onnx")
