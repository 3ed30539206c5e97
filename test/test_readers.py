"""Damaged and oversized input: each reader gives a sound result or names the cause."""

import json
import pickle
import resource
import sqlite3
import struct
import subprocess
import zlib
from contextlib import closing, suppress
from functools import reduce

import cv2
import numpy as np
import pytest
import zxingcpp
from helpers import ROOT, SSLE, ssle
from hypothesis import given, settings
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

from ssle_calib_ros.lenses.qr import read_qr
from ssle_common.bags.writer import bag_writer
from ssle_common.decoding import decode_message
from ssle_common.errors import InputError
from ssle_common.files import write_ply
from ssle_common.rig import load_optics, optics_content, parse_optics, rig_yaml, save_rig
from ssle_common.robot.handeye_file import load_mount
from ssle_common.robot.tum import read_tum, tum_text
from ssle_common.ros import records
from ssle_common.sources import open_source
from ssle_ros.reference.clouds import read_cloud

MEMORY_CAP_BYTES = 3 * 2**30
GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)
thorough = settings(max_examples=200)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.floats(-2, 2)
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


def damaged(data, content, reach=None):
    """With up to three runs of bytes replaced, within its first `reach`, and perhaps cut off."""
    content = bytearray(content)
    patches = st.binary(max_size=4) | st.sampled_from([b"9" * 12, b"-", b"\n", b"\xff" * 4, b"nan"])
    for patch in data.draw(st.lists(patches, min_size=1, max_size=3)):
        start = data.draw(st.integers(0, reach or len(content)))
        content[start : start + data.draw(st.sampled_from([1, len(patch)]))] = patch
    return bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])


def key_paths(content):
    items = content.items() if isinstance(content, dict) else enumerate(content)
    for key, value in items:
        yield (key,)
        if isinstance(value, dict | list):
            yield from ((key, *rest) for rest in key_paths(value))


def qr_file(path, content):
    code = zxingcpp.create_barcode(json.dumps(content), zxingcpp.BarcodeFormat.QRCode)
    cv2.imwrite(str(path), np.asarray(zxingcpp.write_barcode_to_image(code, 3)))
    return path


@thorough
@given(st.data(), st.booleans())
def test_a_message_with_any_fields_decodes_to_its_stated_size_or_is_refused(data, color):
    sizes = st.integers(0, 9) | st.just(2**32 - 1)
    encodings = ["mono8", "mono16", "rgb8", "bgra16", "bayer_grbg8", "yuyv", "32FC1", ""]
    height, width, step = data.draw(st.tuples(sizes, sizes, sizes | st.integers(0, 80)))
    pixels = np.resize(GREY, data.draw(st.sampled_from([0, 30, 800])))
    encoding = data.draw(st.sampled_from(encodings))
    message = records.Image(records.header(1), height, width, encoding, color, step, pixels)
    with suppress(InputError):
        image = decode_message(message, color)
        assert image.dtype == np.uint8 and image.shape == (height, width, *[3] * color)


@thorough
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.data(), st.sampled_from([".png", ".jpg", ".tiff", ".bmp", ".pgm"]))
def test_a_damaged_image_file_decodes_or_is_named(folder, data, suffix):
    path = folder / f"a{suffix}"
    path.write_bytes(damaged(data, cv2.imencode(suffix, GREY)[1], 200))
    try:
        image = next(open_source(path).frames()).load()
    except InputError as error:
        assert path.name in str(error)
    else:
        assert image.dtype == np.uint8 and image.ndim == 2


@pytest.fixture(scope="module", params=["mcap", "sqlite3"])
def small_bag(request, tmp_path_factory):
    with bag_writer(path := tmp_path_factory.mktemp("bag"), request.param) as write:
        write("/image", 1, records.image(GREY, records.header(1)))
    return next(file for file in path.iterdir() if file.suffix != ".yaml")


@thorough
@given(data=st.data())
def test_a_damaged_bag_gives_images_or_is_named(folder, small_bag, data):
    (path := folder / small_bag.name).write_bytes(damaged(data, small_bag.read_bytes()))
    try:
        images = [frame.load() for frame in open_source(path).frames()]
    except InputError as error:
        assert path.name in str(error)
    else:
        assert all(image.dtype == np.uint8 and image.ndim == 2 for image in images)


def test_a_sqlite_bag_whose_topic_has_no_name_is_refused(tmp_path):
    with bag_writer(tmp_path, "sqlite3") as write:
        write("/a", 1, records.joints({}, 1))
    with closing(sqlite3.connect(next(tmp_path.glob("*.db3")), isolation_level=None)) as database:
        database.execute("INSERT INTO topics VALUES (2, x'00', 'a/msg/B', 'cdr', '', '')")
    with pytest.raises(InputError, match="no images"):
        open_source(tmp_path)


@thorough
@given(st.data(), values)
def test_a_descriptor_with_any_value_anywhere_is_refused_or_survives_saving(
    rig, folder, data, value
):
    content = optics_content(rig)
    *parents, key = data.draw(st.sampled_from([*key_paths(content)]))
    reduce(lambda inner, step: inner[step], parents, content)[key] = value
    try:
        optics = read_qr(qr_file(folder / "code.png", content))
    except InputError as error:
        assert "code.png" in str(error)
    else:
        (folder / "rig.yaml").write_bytes(rig_yaml(optics))
        assert load_optics(folder / "rig.yaml") == optics == parse_optics(content, folder)


@thorough
@given(st.data())
def test_a_damaged_hand_eye_file_gives_a_rigid_mount_or_is_named(rig, folder, data):
    path = folder / "a.calib"
    path.write_bytes(damaged(data, (ROOT / "test/data/handeye_v1.calib").read_bytes()))
    try:
        mount = load_mount(path, rig.lens)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert np.linalg.norm(mount.q_xyzw) == pytest.approx(1) and max(mount.position_m) < 2.1


@thorough
@given(st.data())
def test_a_damaged_pose_table_gives_finite_poses_or_is_named(folder, data):
    text = tum_text([(n * 10**9, np.eye(4)) for n in range(3)], "metres")
    (path := folder / "poses.txt").write_bytes(damaged(data, text.encode()))
    try:
        rows = read_tum(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite([sample for _, sample in rows]).all()


@pytest.fixture(scope="module", params=["ply", *Encoding])
def small_cloud(request, tmp_path_factory):
    points = np.random.default_rng(0).uniform((-1, -1, 1), (1, 1, 2), (8, 3)).astype(np.float32)
    path = tmp_path_factory.mktemp("cloud") / ("a.ply" if request.param == "ply" else "a.pcd")
    if request.param == "ply":
        write_ply(path, points, np.ones((8, 3), np.uint8))
    else:
        PointCloud.from_xyz_points(points).save(path, request.param)
    return path


@thorough
@given(data=st.data())
def test_a_damaged_cloud_gives_finite_points_or_is_named(folder, small_cloud, data):
    (path := folder / small_cloud.name).write_bytes(damaged(data, small_cloud.read_bytes()))
    try:
        cloud = read_cloud(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite(cloud.points_m).all() and cloud.colors.shape == cloud.points_m.shape


def huge_png(path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">II5B", 60_000, 60_000, 8, 0, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT") + chunk(b"IEND"))


def sparse(path):
    with path.open("wb") as file:
        file.truncate(8 * 2**30)


def text(content):
    return lambda path: path.write_text(content)


PLY = "ply\nformat ascii 1.0\nelement vertex 9000000000\nproperty float x\nend_header\n"
PCD = (
    "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 900000000\nHEIGHT 1\n"
    "POINTS 900000000\nDATA binary_compressed\n"
)
CLOUD = "collect stereo {tmp}/images {tmp} --rig reference --board 11x8 -o {tmp}/out.yaml"


@pytest.mark.parametrize(
    ("name", "make", "command", "cause"),
    [
        ("a.png", huge_png, "track {path}", "50 megapixels"),
        ("a.png", sparse, "track {path}", "limit of 512 MiB"),
        ("a.yaml", sparse, "track {tmp}/images --rig {path}", "limit of 64 KiB"),
        ("a.ply", sparse, CLOUD, "limit of 1024 MiB"),
        ("a.ply", text(PLY), CLOUD, "limit of 30 million points"),
        ("a.pcd", text(PCD), CLOUD, "limit of 30 million points"),
        (
            "a.pcd",
            text(PCD.replace("900000000", "9").replace("1 1 1", "1 1 9999999999")),
            CLOUD,
            "4096",
        ),
    ],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, name, make, command, cause):
    make(path := tmp_path / name)
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images/a.png"), GREY)
    result = subprocess.run(
        [*SSLE, *(word.format(path=path, tmp=tmp_path) for word in command.split())],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES,) * 2),
    )
    assert result.returncode == 2 and name in result.stderr and cause in result.stderr


def test_a_pickle_is_never_loaded_as_weights(rig, tmp_path):
    from endovggt_ros.model.weights import load_network, read_pretrained
    from ssle_ros.pipeline import Pipeline
    from ssle_ros.training.checkpoint import load_checkpoint

    class Marking:
        def __reduce__(self):
            return open, (str(tmp_path / "loaded"), "w")

    (path := tmp_path / "model.safetensors").write_bytes(pickle.dumps(Marking()))
    for load in (
        lambda: load_checkpoint(path),
        lambda: load_network(str(path)),
        lambda: read_pretrained(str(tmp_path)),
        lambda: Pipeline(rig, path),
    ):
        with pytest.raises(InputError, match=path.name):
            load()
    assert not (tmp_path / "loaded").exists()


def test_no_name_from_a_code_or_a_bag_chooses_where_a_file_goes(rig, tmp_path):
    (work := tmp_path / "a/b").mkdir(parents=True)
    code = qr_file(work / "code.png", optics_content(rig) | {"name": "../../escaped"})
    assert "name: unknown key" in ssle("lens", "read", code, "-o", work / "r.yaml", status=2).stderr
    save_rig(rig, work / "r.yaml")
    ssle("lens", "add", work / "r.yaml", "--name", "../../escaped", "--folder", work, status=2)
    with bag_writer(work / "bag", "mcap") as write:
        write("/../../escaped", 1, records.image(GREY, records.header(1, "../../escaped")))
    ssle("depth", work / "bag", "--rig", "reference", "-o", work / "out")
    assert (work / "out/000000.ply").exists() and not [*tmp_path.rglob("escaped*")]
