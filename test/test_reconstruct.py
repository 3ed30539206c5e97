"""Sweeps to clouds: the map, the choice of keyframes, and `ssle reconstruct`."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from helpers import read_ply, ssle, truth_of
from plyfile import PlyData
from sweeps import cloud_score, sweep_frames, true_poses, write_arm_bag

from endovggt_ros.fusion import surfels
from endovggt_ros.fusion.chooser import Chooser
from endovggt_ros.fusion.keyframe import SIZE_PX, Surface
from endovggt_ros.fusion.part import ArmState
from endovggt_ros.fusion.surfels import Surfels
from endovggt_ros.fusion.texture import stripe_wave
from endovggt_ros.fusion.views import View
from endovggt_ros.model.predictor import Predictor
from endovggt_ros.offline import reconstruct
from endovggt_ros.training.scores import path_scores
from ssle_common.frames import Frame, FrameSource
from ssle_common.geometry import Pinhole
from ssle_common.robot.arm import T_camera_scope, arm_of
from ssle_common.robot.poses import from_quaternion, from_vector, rotation_of
from ssle_common.robot.tum import read_tum, tum_text
from ssle_common.sources import open_source

CAMERA = Pinhole(SIZE_PX, 170.0)
T_BASE_WORLD = from_vector((0.4, -1.0, 2.0), (0.5, 0.1, 0.3))
T_HEAD_CAMERA = from_quaternion((0, 0, 0), (-0.5, 0.5, -0.5, 0.5))


def images_of(folder):
    return [frame.load() for frame in open_source(folder).frames()]


def video(images):
    def load(image, color=False):
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if color else image

    frames = [Frame(str(n), partial(load, image)) for n, image in enumerate(images)]
    return FrameSource("video", lambda: iter(frames), len(frames), True, 26.0)


def fused(known, depth_m, stddev_m=0.0003, shift_m=(0, 0, 0)):
    depth_m = np.broadcast_to(np.float32(depth_m), (SIZE_PX,) * 2).copy()
    colors = np.zeros((SIZE_PX, SIZE_PX, 3), np.uint8)
    return known.fused(
        Surface(CAMERA, depth_m, stddev_m / depth_m), colors, from_vector((0, 0, 0), shift_m)
    )


def test_views_are_averaged_by_their_confidence():
    both = fused(fused(Surfels(), 0.1, 0.0003), 0.101, 0.0006)
    assert len(both.points) < 1.02 * SIZE_PX**2
    assert np.median(both.points[:, 2]) == pytest.approx(0.1002, abs=1e-6)


@pytest.mark.parametrize("new_m", [0.096, 0.104, 0.2])
def test_a_surface_that_has_moved_is_forgotten(new_m):
    depths_m = fused(fused(Surfels(), 0.1), new_m).points[:, 2]
    assert np.mean(abs(depths_m - new_m) < 1e-5) > 0.99


def test_tissue_stays_behind_an_instrument_and_in_a_hole_and_the_instrument_goes():
    scene = np.full((SIZE_PX,) * 2, 0.1)
    scene[:, 100:120], scene[:, 200:] = 0.07, np.nan
    with_tool = fused(fused(Surfels(), 0.1), scene)
    assert (
        np.sum(with_tool.points[:, 2] > 0.09) >= SIZE_PX**2 and with_tool.points[:, 2].min() < 0.08
    )
    assert fused(with_tool, 0.1).points[:, 2].min() > 0.09


def test_the_map_is_bounded_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(surfels, "MAX_POINTS", 100_000)
    known = Surfels()
    for step in range(4):
        known = fused(known, 0.1, shift_m=(step, 0, 0))
    assert len(known.points) == 100_000 and known.points[:, 0].min() > 1.5


def test_keyframes_have_moved_and_are_sharp():
    tissue = cv2.GaussianBlur(np.random.default_rng(0).normal(120, 250, (512, 700)), (0, 0), 4)
    chooser, field = Chooser(), np.ones((SIZE_PX,) * 2, bool)

    def wants(shift_px, blur_px=1):
        grey = cv2.convertScaleAbs(cv2.blur(tissue[:, shift_px : shift_px + 512], (blur_px,) * 2))
        return chooser.wants(View("", 0, grey, None, field), 0.025)

    assert [wants(0), wants(0), wants(5), wants(20, 15), wants(21), wants(24)] == [1, 0, 0, 0, 1, 0]


def test_one_straight_instrument_is_not_stripes():
    x = np.arange(SIZE_PX)
    shaft, stripes = 100 + 90 * np.cos(x / 2) * (abs(x - 128) < 14), 100 + 30 * np.cos(x / 2)
    assert stripe_wave(np.uint8([shaft] * SIZE_PX)) is None
    assert abs(stripe_wave(np.uint8([stripes] * SIZE_PX))) == pytest.approx(
        1 / (4 * np.pi), rel=0.05
    )


def test_stripes_give_a_metric_cloud_its_path_and_a_picture(predictor, stripe_sweep, tmp_path):
    (tmp_path / "a b.ply").write_text("a scan")
    said = ssle(
        "reconstruct", stripe_sweep, "--rig", "reference", "-o", tmp_path / "a b.ply"
    ).stderr
    assert (tmp_path / "a b.ply.1").read_text() == "a scan"
    accuracy_mm, within_1mm, _ = cloud_score(read_ply(tmp_path / "a b.ply"), stripe_sweep)
    assert accuracy_mm < 0.35 and within_1mm > 0.9 and "6 keyframes" in said
    ply = PlyData.read(tmp_path / "a b.ply")
    assert ply.comments == ["units metres"] and ply["vertex"]["red"].mean() > 20
    path = [from_quaternion(s[:3], s[3:]) for _, s in read_tum(tmp_path / "a b_path.txt")]
    true = np.linalg.inv(true_poses(stripe_sweep)[0]) @ true_poses(stripe_sweep)
    assert abs(path - true)[:, :3, 3].max() < 0.0007 and abs(path - true).max() < 0.007
    assert cv2.imread(str(tmp_path / "a b_preview.png")).std() > 20


def test_white_light_without_a_rig_is_in_colour_and_marked_unscaled(
    predictor, white_sweep, tmp_path
):
    (tmp_path / "in").mkdir()
    for n, image in enumerate(images_of(white_sweep)[:4]):
        sized = cv2.resize(image, None, fx=1 + n % 2 / 2, fy=1 + n % 2 / 2)
        cv2.imwrite(str(tmp_path / f"in/{n}.png"), cv2.merge((sized // 2, sized // 2, sized)))
    (tmp_path / "in/2b.png").write_text("damaged")
    said = ssle("reconstruct", tmp_path / "in", "-o", tmp_path / "c.ply", status=2).stderr
    assert "4 keyframes" in said and "UNSCALED" in said and "2b.png: not a readable" in said
    ply = PlyData.read(tmp_path / "c.ply")
    assert ply.comments == ["units unscaled"]
    assert ply["vertex"]["red"].mean() == pytest.approx(2 * ply["vertex"]["blue"].mean(), rel=0.05)
    assert cloud_score(read_ply(tmp_path / "c.ply"), white_sweep, rescale=True)[0] < 5


def test_white_light_with_a_rig_has_the_right_shape_and_path(predictor, rig, white_sweep):
    (result,) = reconstruct(open_source(white_sweep), predictor, rig)
    accuracy_mm, _, within_5mm = cloud_score(result.in_first_camera().points, white_sweep, True)
    assert not result.metric and accuracy_mm < 1 and within_5mm > 0.95
    assert path_scores(result.T_map_camera, true_poses(white_sweep))["path"] < 0.03


@pytest.mark.parametrize("size", [1, 3])
def test_an_arm_gives_white_light_its_size(predictor, rig, white_sweep, tmp_path, size):
    """Had the arm moved three times as far, the same images would show a scene that large."""
    T = true_poses(white_sweep)
    T[:, :3, 3] *= size
    write_arm_bag(tmp_path / "bag", images_of(white_sweep), T_BASE_WORLD @ T @ T_HEAD_CAMERA.T)
    source = open_source(tmp_path / "bag")
    (result,) = reconstruct(source, predictor, rig, arm_of(source, rig.lens, None, None))
    assert result.scale_source == "arm" and result.in_base_frame
    assert np.allclose(result.T_map_camera[0], T_BASE_WORLD @ T[0], atol=0.005)
    assert cloud_score(result.in_first_camera().points / size, white_sweep)[0] < 1.5


def test_an_arm_that_stands_still_gives_no_scale(predictor, rig, white_sweep, tmp_path):
    write_arm_bag(tmp_path / "bag", images_of(white_sweep)[:1] * 3, [T_BASE_WORLD] * 3)
    source = open_source(tmp_path / "bag")
    (result,) = reconstruct(source, predictor, rig, arm_of(source, rig.lens, None, None))
    assert result.arm is ArmState.UNPROVED and not result.metric and len(result.names) == 1


def test_a_pose_file_places_the_cloud_and_a_wrong_one_smears_nothing(
    predictor, rig, stripe_sweep, tmp_path
):
    def results(poses):
        (tmp_path / "p.txt").write_text(tum_text(enumerate(poses), "metres"))
        source = open_source(stripe_sweep)
        return list(
            reconstruct(source, predictor, rig, arm_of(source, rig.lens, tmp_path / "p.txt", None))
        )

    (result,) = results(T_BASE_WORLD @ true_poses(stripe_sweep))
    assert cloud_score(result.points, stripe_sweep, T_target_world=T_BASE_WORLD)[0] < 0.3
    (wrong,) = results(np.linalg.inv(T_BASE_WORLD @ true_poses(stripe_sweep)))
    assert wrong.arm is ArmState.DISPUTED and not wrong.in_base_frame
    assert cloud_score(wrong.in_first_camera().points, stripe_sweep)[0] < 0.35


@pytest.mark.parametrize("slip", ["inverted", "wxyz", "frozen", "reversed"])
def test_poses_that_the_images_do_not_bear_out_give_no_scale(predictor, rig, white_sweep, slip):
    T = T_BASE_WORLD @ true_poses(white_sweep)
    shuffled = [from_quaternion(p[:3, 3], np.roll(rotation_of(p).as_quat(), 1)) for p in T]
    told = {
        "inverted": np.linalg.inv(T),
        "wxyz": shuffled,
        "frozen": [T[0]] * 5,
        "reversed": T[::-1],
    }

    def arm(index, _stamp_ns, roll_rad):
        return told[slip][index] @ T_camera_scope(roll_rad)

    (result,) = reconstruct(open_source(white_sweep), predictor, rig, arm)
    assert result.arm is ArmState.DISPUTED and not result.metric and len(result.names) == 5


def test_a_dispute_outlasts_a_pause_and_a_glitch_is_left_out(predictor, rig, stripe_sweep):
    images, T = images_of(stripe_sweep), T_BASE_WORLD @ true_poses(stripe_sweep)

    def results(order, told):
        def arm(index, _stamp_ns, roll_rad):
            return told[order[index]] @ T_camera_scope(roll_rad)

        return reconstruct(
            replace(video([images[n] for n in order]), rate_hz=0.4), predictor, rig, arm
        )

    (paused,) = results([0, 1, 2, 3, *[4] * 9], T @ from_vector((0, 0, 1.5)))
    assert len(paused.names) == 13 and paused.arm is ArmState.DISPUTED and not paused.in_base_frame
    images.append(images[4])
    (glitched,) = results(
        [0, 1, 2, 3, 4, 5, 6, 3], [*T, from_vector((0, 0, 0), (0.2, 0, 0)) @ T[4]]
    )
    assert glitched.names == list("0123457") and glitched.arm is ArmState.PROVED


def test_one_frame_and_a_still_camera_give_that_frames_cloud(predictor, rig, stripe_sweep):
    first, rng = images_of(stripe_sweep)[0], np.random.default_rng(0)
    noisy = [cv2.convertScaleAbs(first + rng.normal(0, 1, first.shape)) for _ in range(60)]
    for images, keyframes in (([first], 1), (noisy, 2)):
        (result,) = reconstruct(video(images), predictor, rig)
        assert len(result.names) == keyframes and abs(result.T_map_camera[:, :3, 3]).max() < 1e-4
        assert cloud_score(result.in_first_camera().points, stripe_sweep)[0] < 0.35


def test_a_cut_starts_another_file_and_a_stray_frame_is_left_out(
    predictor, rig, stripe_sweep, tmp_path
):
    ours, other = images_of(stripe_sweep), [frame.image for frame in sweep_frames(rig, 505, 3)]
    (tmp_path / "in").mkdir()
    for n, image in enumerate([*ours[:2], other[0], 0 * other[0], *ours[2:4], *other]):
        cv2.imwrite(str(tmp_path / f"in/{n}.png"), image)
    said = ssle(
        "reconstruct", tmp_path / "in", "--rig", "reference", "-o", tmp_path / "c.ply"
    ).stderr
    assert "4 keyframes, 0.png to 5.png" in said and "left out 2.png: it does not connect" in said
    assert (
        "c_part2.ply" in said and "3 keyframes, 6.png to 8.png" in said and "left out 3.png" in said
    )
    assert cloud_score(read_ply(tmp_path / "c.ply"), stripe_sweep)[0] < 0.35


def test_a_sweep_longer_than_the_window_does_not_drift(predictor, rig, stripe_sweep):
    images = images_of(stripe_sweep)
    source = replace(video([*images, *images[-2:0:-1]] * 3 + images[:1]), is_sequence=False)
    (result,) = reconstruct(source, predictor, rig)
    assert len(result.names) == 31 and np.linalg.norm(result.T_map_camera[-1, :3, 3]) < 0.0004
    assert cloud_score(result.in_first_camera().points, stripe_sweep)[0] < 0.35


def test_stripes_that_give_no_depth_are_not_guessed_at(predictor, stripe_sweep, tmp_path):
    rig = (stripe_sweep / "rig.yaml").read_text().replace("period: 0.054", "period: 0.08")
    (tmp_path / "rig.yaml").write_text(rig)
    options = ("--rig", tmp_path / "rig.yaml", "-o", tmp_path / "c.ply")
    said = ssle("reconstruct", stripe_sweep, *options, status=1).stderr
    assert "do not fit the rig file" in said and not (tmp_path / "c.ply").exists()


def test_without_the_hub_it_says_so(stripe_sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    said = ssle("reconstruct", stripe_sweep, "-o", tmp_path / "c.ply", status=1).stderr
    assert "cannot be fetched from the model hub" in said and "folder" in said


def test_bad_usage_is_named(stripe_sweep, bag, tmp_path):
    (poses := tmp_path / "p.txt").write_text("0 0 0 0 0 0 0 1")
    given = ("reconstruct", stripe_sweep, "-o", tmp_path / "c.ply", "--poses", poses)
    assert "only with a calibration" in ssle(*given, status=2).stderr
    assert "1 poses for 6 frames" in ssle(*given, "--rig", "reference", status=2).stderr
    on_bag = ("reconstruct", bag, "--rig", "reference", "-o", tmp_path / "c.ply")
    assert "cover no frame" in ssle(*on_bag, "--poses", poses, status=2).stderr
    assert "names the frame bass" in ssle(*on_bag, "--base-frame", "bass", status=2).stderr
    (own := tmp_path / "c_path.txt").write_text("0 0 0 0 0 0 0 1\n" * 6)
    assert "is an input" in ssle(*given[:-1], own, "--rig", "reference", status=2).stderr
    assert ".ply" in ssle("reconstruct", stripe_sweep, "-o", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("name", "limits"), [("stripes", (0.5, 0.9, 0.9)), ("white", (2.0, 0, 0.9))]
)
def test_the_path_traced_orbits(predictor, rig, shared, name, limits):
    folder = shared / f"rendered/orbit_{name}"
    (result,) = reconstruct(open_source(folder), predictor, rig)
    accuracy_mm, *complete = cloud_score(result.in_first_camera().points, folder, name == "white")
    assert len(result.names) == len(truth_of(folder)) and result.metric == (name == "stripes")
    assert accuracy_mm <= limits[0] and np.all(np.array(complete) >= limits[1:])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bf16_moves_a_windows_depth_far_less_than_its_error(predictor, white_sweep, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    frames = list(open_source(white_sweep).frames())[:2]
    images = [cv2.resize(frame.load(color=True)[:, 90:630], (224, 224)) for frame in frames]
    half = Predictor(device=device, half=True)
    full_depth = predictor.predict([predictor.encode(image) for image in images]).depth
    half_depth = half.predict(half.encode_all(images)).depth
    assert half_depth.dtype == np.float32 and 0 < np.mean(abs(half_depth / full_depth - 1)) < 0.005
