"""Clouds, their reprojection, and sets."""

import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud

from ssle_common import geometry
from ssle_common.errors import InputError
from ssle_common.geometry import Ellipse, ScopePose
from ssle_ros.reference.clouds import Cloud, read_cloud
from ssle_ros.reference.pairs import Pair, PairSet, load_pairs
from ssle_ros.reference.reproject import reproject
from ssle_ros.reference.sets import scene_of

POSE, SHAPE = ScopePose(Ellipse((160, 120), 110), 0.7), (240, 320)


def zivid_view(depth_of, yaw_deg=20):
    """A cloud and its transform. `depth_of(origin, directions)` follows rays of the lens frame."""
    T = np.eye(4)
    T[:3, :3] = cv2.Rodrigues(np.radians([0, yaw_deg, 0]))[0]
    T[:3, 3] = (0, 0, 0.1) - 0.4 * T[:3, 2]
    x, y = np.meshgrid(*[np.linspace(-0.28, 0.28, 300)] * 2)
    rays = np.stack((x, y, np.ones_like(x)), -1).reshape(-1, 3)
    points = rays * depth_of(T[:3, 3], rays @ T[:3, :3].T)[:, None]
    return Cloud.of(points, np.zeros_like(points, np.uint8)), T


def scope_rays(rig):
    field = POSE.pixel_to_field(*np.indices(SHAPE)[::-1])
    return geometry.field_to_ray(rig.lens, *(f.clip(-1, 1) for f in field)), np.hypot(*field) < 0.9


@settings(max_examples=8)
@given(st.floats(-0.4, 0.4), st.floats(-0.4, 0.4), st.floats(0.07, 0.1), st.integers(-25, 25))
def test_a_slanted_plane_is_reprojected_without_bias(rig, a, b, z_m, yaw_deg):
    normal = np.array((a, b, 1))
    cloud, T = zivid_view(lambda o, d: (z_m - o @ normal) / (d @ normal), yaw_deg)
    (x, y), field = scope_rays(rig)
    error_m = (reproject(cloud, T, rig.lens, POSE, SHAPE) - z_m / (a * x + b * y + 1))[field]
    assert np.isfinite(error_m).mean() > 0.8 and np.nanmax(abs(error_m)) < 3e-5


@pytest.mark.parametrize("hole_m", [0, 0.002, 0.007])
def test_no_background_shows_through_a_near_plate_or_a_hole_in_its_cloud(rig, hole_m):
    def depth_of(origin, directions):
        plate, wall = ((z - origin[2]) / directions[:, 2] for z in (0.05, 0.13))
        off_m = np.hypot(*(origin + plate[:, None] * directions).T[:2])
        return np.where(off_m < hole_m, np.nan, np.where(off_m < 0.012, plate, wall))

    depth_m = reproject(*zivid_view(depth_of), rig.lens, POSE, SHAPE)
    rays, field = scope_rays(rig)
    off_m = 0.05 * np.hypot(*rays)
    error_m = abs(depth_m - np.where(off_m < 0.012, 0.05, 0.13))
    assert np.nanmax(error_m[off_m < 0.012]) < 1e-4
    assert np.mean(error_m[field] > 1e-4) < 0.002
    assert np.isfinite(depth_m[(off_m > hole_m + 0.001) & (off_m < 0.009)]).all()
    assert np.isfinite(depth_m[field & (off_m > 0.017)]).mean() > 0.7


@pytest.mark.parametrize("yaw_deg", [-20, 20])
def test_no_background_shows_through_the_flanks_that_the_zivid_loses(rig, yaw_deg):
    def shaft(origin, directions):
        """A 5 mm shaft along y before a wall: the depth, and the cosine of the incidence."""
        offset, across = origin[::2] - (-0.01, 0.05), directions[..., ::2]
        length = np.linalg.norm(across, axis=-1)
        ahead = -across @ offset / length
        inside = (0.0025**2 - offset @ offset + ahead**2).clip(0) ** 0.5
        wall = (0.11 - origin[2]) / directions[..., 2]
        return np.where(inside > 0, (ahead - inside) / length, wall), inside / 0.0025

    def depth_of(origin, directions):
        depth, cosine = shaft(origin, directions)
        return np.where((cosine > 0) & (cosine < 0.7), np.nan, depth)

    depth_m = reproject(*zivid_view(depth_of, yaw_deg), rig.lens, POSE, SHAPE)
    (x, y), field = scope_rays(rig)
    true_m = shaft(np.zeros(3), np.dstack((x, y, np.ones_like(x))))[0]
    assert np.nanmax(depth_m - true_m) < 0.001 and np.isfinite(depth_m[field]).mean() > 0.6


def test_a_noisy_cloud_still_covers_the_field(rig):
    noise_m = np.random.default_rng(0).normal(0, 0.0005, 300 * 300)
    cloud, T = zivid_view(lambda o, d: (0.1 - o[2]) / d[:, 2] + noise_m)
    error_m = reproject(cloud, T, rig.lens, POSE, SHAPE)[scope_rays(rig)[1]] - 0.1
    assert np.isfinite(error_m).mean() > 0.95 and abs(np.nanmean(error_m)) < 2e-5


def test_a_cloud_of_one_spot_gives_no_depth(rig):
    cloud = Cloud.of(np.tile(np.float32([0, 0, 0.1]), (5000, 1)), np.zeros((5000, 3), np.uint8))
    assert np.isnan(reproject(cloud, np.eye(4), rig.lens, POSE, SHAPE)).all()


@pytest.fixture(scope="module")
def export():
    """As the Zivid saves one: millimetres, with NaN where it saw nothing."""
    rng = np.random.default_rng(0)
    points = rng.uniform((-90, -90, 400), (90, 90, 500), (2000, 3)).astype(np.float32)
    points[::7] = np.nan
    return points, rng.integers(0, 256, (2000, 3), np.uint8)


def save_export(path, points, colors, style):
    if path.suffix.lower() == ".pcd":
        packed = np.c_[colors[:, ::-1], np.zeros(len(colors), "u1")].copy().view("u4")[:, 0]
        fields, types = ("x", "y", "z", "rgb"), (*[np.float32] * 3, np.uint32)
        return PointCloud.from_points([*points.T, packed], fields, types).save(path, style)
    rows = np.rec.fromarrays([*points.T, *colors.T], names="x,y,z,red,green,blue")
    return PlyData(
        [PlyElement.describe(rows, "vertex")], style == "text", style[0].replace("t", "=")
    ).write(path)


STYLES = [
    ("a.ply", "<"),
    ("a.PLY", ">"),
    ("a.ply", "text"),
    *(("a.pcd", e) for e in (Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED)),
]


@pytest.mark.parametrize(("name", "style"), STYLES)
def test_an_export_reads_the_same_in_every_format_and_is_refused_if_cut(
    export, tmp_path, name, style
):
    save_export(path := tmp_path / name, *export, style)
    cloud, valid = read_cloud(path), np.isfinite(export[0][:, 0])
    np.testing.assert_allclose(cloud.points_m, export[0][valid] / 1000, atol=1e-6)
    np.testing.assert_array_equal(cloud.colors, export[1][valid])
    content = path.read_bytes()
    for length in (0, 3, 40, 150, 300, len(content) * 9 // 10):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=name):
            read_cloud(path)


def test_scenes_never_straddle_the_split(rig, tmp_path):
    names = [f"bowel_{scene}_{n}" for scene in range(15) for n in range(3)]
    pairs = [Pair(name, scene_of(name), name, None, None) for name in names]
    pair_set = PairSet(tmp_path, rig, pairs, [f"bowel_{scene}" for scene in range(15)])
    parts = [{pair.name.rpartition("_")[0] for pair in part} for part in pair_set.split()]
    assert [len(part) for part in parts] == [11, 2, 2] and len(set().union(*parts)) == 15


def test_a_turning_scope_is_one_scene_and_cannot_be_split(image_set):
    pair_set = load_pairs(image_set, None, print)
    assert len(pair_set.pairs) == 4
    with pytest.raises(InputError, match="usable scenes for 1 of"):
        pair_set.split()


def rewrite(path, change):
    cv2.imwrite(str(path), change(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)))


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("depth/000001.png", lambda path: path.unlink(), r"images/000001\.png: has no partner"),
        ("images/000001.png", lambda path: path.unlink(), r"depth/000001\.png: has no partner"),
        ("depth/000002.png", lambda p: rewrite(p, lambda d: d // 50), r"000002\.png: .* units"),
        ("depth/000002.png", lambda p: rewrite(p, lambda d: d // 5), r"000002\.png: .* units"),
        ("depth/000003.png", lambda p: rewrite(p, lambda d: d[::2, ::2]), r"3\.png: is 720x540"),
        ("depth/000003.png", lambda p: rewrite(p, lambda d: d.astype("u1")), r"3\.png: not a 16"),
        ("depth/000000.png", lambda path: path.write_bytes(b""), r"0\.png: not a"),
        ("set.json", lambda path: path.write_text('{"format_version": 2}'), "format 1"),
    ],
)
def test_a_faulty_set_is_refused_by_the_file(image_set, tmp_path, file, damage, words):
    shutil.copytree(image_set, folder := tmp_path / "set")
    damage(folder / file)
    with pytest.raises(InputError, match=words):
        load_pairs(folder, None, print)
