"""The data sets' loaders, the scores, and `ssle endovggt`."""

import json

import cv2
import numpy as np
import openpyxl
import pytest
import torch
import yaml
from helpers import ssle
from safetensors.torch import save_file

from endovggt_ros.data.clip import camera_for, unproject
from endovggt_ros.data.recorded import recorded_clips
from endovggt_ros.data.simulated import simulate_clip
from endovggt_ros.fusion.keyframe import project
from endovggt_ros.model.backbone import VGGT_PREFIX, Backbone
from endovggt_ros.model.config import PLACEMENTS
from endovggt_ros.model.estimate import Estimate
from endovggt_ros.model.weights import load_network
from endovggt_ros.training import evaluate
from endovggt_ros.training.ablation import variants
from endovggt_ros.training.config import load_config
from endovggt_ros.training.run import train
from endovggt_ros.training.scores import depth_scores, path_scores, view_scores
from ssle_common.errors import InputError
from ssle_common.robot.poses import apply, from_vector, rotation_of
from ssle_ros.training.world import World

SIZE = 96


@pytest.fixture(scope="module")
def clip():
    """Of rigid tissue that fills most of a round field."""
    return simulate_clip(9, 3, False, SIZE)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    # OpenCV 4.6 would store float triples with loss.
    assert cv2.imwrite(
        str(path), image, [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (path.suffix == ".tiff")
    )


def write_scared(folder, clip, layout):
    K = camera_for(SIZE, clip.half_view).K
    folder = folder / "dataset_1/keyframe_1"
    (folder / "data/frame_data").mkdir(parents=True)
    file = cv2.FileStorage(str(folder / "endoscope_calibration.yaml"), cv2.FILE_STORAGE_WRITE)
    file.write("M1", K), file.write("D1", np.zeros((1, 5))), file.release()
    video = cv2.VideoWriter(
        str(folder / "data/rgb.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (SIZE, 2 * SIZE)
    )
    for n, (image, depth, T) in enumerate(
        zip(clip.images, clip.depth, clip.T_world_camera, strict=True)
    ):
        T_mm = from_vector(rotation_of(T).as_rotvec(), 1000 * T[:3, 3])
        pose = {"camera-pose": np.linalg.inv(T_mm).tolist()}
        (folder / f"data/frame_data/frame_data{n:06d}.json").write_text(json.dumps(pose))
        zyx = unproject(np.where(depth > 0, 1000 * depth, np.nan), clip.half_view)[..., ::-1]
        depths = "image_02/data/groundtruth" if layout == "af" else "data/scene_points"
        save(folder / f"{depths}/scene_points{n:06d}.tiff", np.vstack((zyx, 0 * zyx)))
        video.write(np.vstack((image, 255 - image)))
        if name := {"af": f"image_02/data/{n + 1:010d}", "dac": f"data/left/frame_data{n:06d}"}.get(
            layout
        ):
            save(folder / f"{name}.png", image)
    video.release()


def write_endonerf(folder, clip, _layout=None):
    rows = []
    for n, (image, depth, T) in enumerate(
        zip(clip.images, clip.depth, clip.T_world_camera, strict=True)
    ):
        save(folder / f"images/{n:06d}.png", image)
        save(folder / f"depth/frame-{n:06d}.depth.png", np.uint16(1e5 * depth))
        save(
            folder / f"masks/frame-{n:06d}.mask.png",
            np.uint8(255 * (np.indices(depth.shape)[0] < 9)),
        )
        right, down, ahead, position = T[:3].T
        sizes = (SIZE, SIZE, camera_for(SIZE, clip.half_view).focal_px)
        rows.append([*np.c_[down, right, -ahead, 1e5 * position, sizes].ravel(), 0, 1])
    np.save(folder / "poses_bounds.npy", rows)


def write_endoslam(folder, clip, layout):
    K, sequence = camera_for(SIZE, clip.half_view).K, folder / "Colon"
    for part in (folder / "Calibration", sequence / "Poses"):
        part.mkdir(parents=True)
    book, lines = openpyxl.Workbook(), ["tX,tY,tZ,rX,rY,rZ,rW,time(s)"]
    headings = [*(f"trans_{axis}" for axis in "xyz"), *(f"quot_{axis}" for axis in "xyzw")]
    book.active.append(["ImageFrame", *headings])
    book.active.append([3, 9, 9, 9, 0, 0, 0, 1])
    for n, (image, depth, T) in enumerate(
        zip(clip.images, clip.depth, clip.T_world_camera, strict=True)
    ):
        (x, y, z), (qx, qy, qz, qw) = T[:3, 3], rotation_of(T).as_quat()
        book.active.append([741 + n, x, y, z, qx, qy, qz, qw])
        lines.append(",".join(map(str, (x, -y, z, -qx, qy, -qz, qw, n))))
        if layout == "unity":
            save(sequence / f"Frames/image_{n:04d}.png", image)
            save(
                sequence / f"Pixelwise Depths/aov_image_{n:04d}.png",
                np.uint8(250 * depth / clip.depth.max()),
            )
        else:
            save(sequence / f"Frames/frame_{741 + n:06d}.png", image)
    if layout == "unity":
        (sequence / "Poses/colon.csv").write_text("\r\n".join([*lines, lines[-1], "1,2"]))
        (folder / "Calibration/cam.txt").write_text(",".join(map(str, K.ravel())))
    else:
        book.save(sequence / "Poses/poses.xlsx")
        text = f"fx: {K[0, 0]}\nfy: {K[1, 1]}\ncx: {K[0, 2]}\ncy: {K[1, 2]}\n"
        (folder / "Calibration/cam.txt.txt").write_text(text)


@pytest.mark.parametrize(
    ("write", "layout"),
    [
        (write_scared, "video"),
        (write_scared, "af"),
        (write_scared, "dac"),
        (write_endonerf, None),
        (write_endoslam, "unity"),
        (write_endoslam, "real"),
    ],
)
def test_each_layout_gives_back_the_clip_that_was_written(clip, tmp_path, write, layout):
    write(tmp_path, clip, layout)
    (found,) = recorded_clips(tmp_path, 3, 1)
    read, true = found.load(SIZE).normalised(), clip.normalised()
    assert abs(read.images.astype(int) - clip.images).mean() < (5 if layout == "video" else 1)
    assert read.half_view == pytest.approx(clip.half_view, rel=1e-4)
    assert read.one_unit == (write is not write_endoslam)
    scores = path_scores(read.T_world_camera, true.T_world_camera)
    assert scores["turn_deg"] < 1e-3 and scores["path"] < 1e-3
    if read.one_unit:
        assert np.allclose(read.T_world_camera, true.T_world_camera, atol=2e-3)
    else:
        directions = (
            T[-1, :3, 3] / np.linalg.norm(T[-1, :3, 3])
            for T in (read.T_world_camera, true.T_world_camera)
        )
        assert np.allclose(*directions)
    known = read.depth > 0
    assert known.any() == (layout != "real") and np.allclose(
        read.depth[known], true.depth[known], rtol=0.02
    )
    assert write is not write_endonerf or not known[:, :9].any()


def test_a_missing_or_damaged_file_is_named_before_training(clip, tmp_path):
    with pytest.raises(InputError, match="holds no sequence"):
        recorded_clips(tmp_path, 2, 1)
    write_endonerf(tmp_path, clip)
    next((tmp_path / "depth").iterdir()).unlink()
    with pytest.raises(InputError, match="3 images, 2 depths"):
        recorded_clips(tmp_path, 2, 1)
    for content in ("text", ""):
        (tmp_path / "poses_bounds.npy").write_text(content)
        with pytest.raises(InputError, match="damaged"):
            recorded_clips(tmp_path, 2, 1)
    write_endonerf(tmp_path, clip)
    save(tmp_path / "masks/frame-000000.mask.png", np.zeros((5, 5), np.uint8))
    with pytest.raises(InputError, match=r"mask\.png: differs in size"):
        recorded_clips(tmp_path, 2, 1)[0].load(SIZE)
    np.save(tmp_path / "poses_bounds.npy", np.zeros((3, 17)))
    with pytest.raises(InputError, match="focal length"):
        recorded_clips(tmp_path, 2, 1)


def test_a_simulated_clips_depths_and_poses_describe_one_surface(clip):
    T = np.linalg.inv(clip.T_world_camera[2]) @ clip.T_world_camera[0]
    points = apply(T, unproject(clip.depth[0], clip.half_view)[clip.depth[0] > 0])
    x, y = project(points, camera_for(SIZE, clip.half_view)).round().astype(int).clip(0, SIZE - 1).T
    seen = clip.depth[2][y, x]
    assert np.linalg.norm(T[:3, 3]) > 0.002
    assert np.median(abs(points[seen > 0, 2] / seen[seen > 0] - 1)) < 0.004


def test_the_truth_scores_best(clip):
    true = clip.normalised()
    still = np.tile(np.eye(4), (3, 1, 1))
    assert depth_scores(3 * true.depth, clip.depth, True) == pytest.approx(
        {"depth_fitted": 0, "depth_scaled": 0}, abs=1e-5
    )
    shifted = depth_scores(true.depth + 1, clip.depth, True)
    assert shifted["depth_fitted"] < 1e-5 < 0.01 < shifted["depth_scaled"]
    assert path_scores(still, clip.T_world_camera)["path"] == 1
    right, wrong = (
        view_scores(
            clip,
            Estimate(true.depth, true.depth, T, clip.half_view),
            lambda a, b: abs(a - b).mean(),
        )
        for T in (true.T_world_camera, still)
    )
    assert right["psnr_db"] > wrong["psnr_db"] + 1 and right["ssim"] > wrong["ssim"]
    assert right["lpips"] < wrong["lpips"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A config whose backbone is a small random one in a folder."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("tiny")
    weights = {VGGT_PREFIX + k: v for k, v in Backbone(64, 1, 0, 3).state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    network = {"backbone": str(folder), "backbone_width": 64, "image_px": 70, "depth_px": 40}
    network |= {"width": 16, "heads": 2, "layers": 1, "taps": [0] * 4, "head_width": 8}
    config = {"network": network, "frames": 2, "frame_step": 1, "simulated_sweeps": 2}
    (folder / "tiny.yaml").write_text(
        yaml.safe_dump(config | {"schedule": {"steps": 2, "batch": 1}})
    )
    return folder / "tiny.yaml"


def test_a_run_on_one_data_set_is_scored_on_another_and_never_on_its_own(tiny, clip, tmp_path):
    write_endonerf(tmp_path / "nerf/a", clip)
    write_endoslam(tmp_path / "nerf/b", simulate_clip(5, 3, False, SIZE), "real")
    write_scared(tmp_path / "scared", simulate_clip(6, 3, False, SIZE), "dac")
    changes, said = {"sets": [str(tmp_path / "nerf")], "simulated_sweeps": 0}, []
    config = load_config(str(tiny), changes, {"steps": 6, "learning_rate": 0.01})
    for _ in range(2):
        train(config, tmp_path / "run", tmp_path / "cache", World(), said.append)
    assert (
        "already finished" in said[-1]
        and "6 steps" in load_network(str(tmp_path / "run"))[1].budgets[0]
    )

    table = ssle(
        "endovggt", "evaluate", tmp_path / "scared", tmp_path / "run", "--frames", 2
    ).stdout
    assert all(word in table for word in ("AbsRel", "Turn", "PSNR", "SSIM", "6 steps", "flat wall"))
    methods = evaluate.network_methods({"run": str(tmp_path / "run")}, "", "cpu", None)
    with pytest.raises(InputError, match="was trained on"):
        evaluate.evaluate(methods, recorded_clips(tmp_path / "nerf", 2, 1))


def test_one_command_runs_the_ablation(tiny, tmp_path):
    table = ssle(
        "endovggt", "ablate", tiny, "-o", tmp_path, "--seeds", 2, "-k", 2, "--clips", 1
    ).stdout
    assert all(f"{placement}_k9_seed0" in table.replace("\\", "") for placement in PLACEMENTS)
    assert (
        table.count("2 steps") == len(PLACEMENTS) + 3
        and table == (tmp_path / "table.md").read_text()
    )
    assert load_network(str(tmp_path / "before_k2_seed0"))[0].config.neighbours == 2


def test_presets_load_and_a_slip_is_named(tmp_path):
    assert load_config("large", {"sets": ["any"]}, {}).new_network().width == 1024
    assert load_config("finetune", {"sets": ["any"]}, {}).start_from == "shipped"
    assert load_config("small", {}, {}).new_network() == load_network("shipped")[0].config
    assert len(variants(load_config("ablation", {}, {}), (2, 9, 18), 3)) == 14
    (tmp_path / "c.yaml").write_text("simulated_sweeps: 2\nnetwork: {neighbors: 3}")
    with pytest.raises(InputError, match="neighbors"):
        load_config(str(tmp_path / "c.yaml"), {}, {})


def test_the_shipped_network_halves_a_flat_walls_error_on_new_sweeps(predictor):
    methods = [
        *evaluate.network_methods({"": "shipped"}, "", "cpu", None),
        evaluate.still_method(None),
    ]
    ours, flat = evaluate.evaluate(methods, evaluate.test_clips("white", 8, 2, 1))
    assert ours["depth_fitted"] < 0.5 * flat["depth_fitted"]
