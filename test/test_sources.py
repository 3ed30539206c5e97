import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from helpers import write_images
from hypothesis import given
from hypothesis import strategies as st
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Writer
from rosbags.typesys import Stores, get_typestore

from ssle_common.decoding import decode_message
from ssle_common.errors import InputError
from ssle_common.sources import open_source

COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)


def message(pixels, encoding, padding=0, big_endian=False):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    return SimpleNamespace(
        height=height,
        width=width,
        step=rows.shape[1],
        encoding=encoding,
        is_bigendian=big_endian,
        data=rows.tobytes(),
    )


def loaded(path, topic=None):
    return [frame.load() for frame in open_source(path, topic).frames()]


def write_compressed_images(path, topics, mode=None):
    store, writer = get_typestore(Stores.ROS2_JAZZY), Writer(path, version=8)
    if mode:
        writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        for level, topic in enumerate(topics):
            header = store.types["std_msgs/msg/Header"](
                store.types["builtin_interfaces/msg/Time"](0, 0), ""
            )
            png = cv2.imencode(".png", np.full((4, 4), level, np.uint8))[1].ravel()
            raw = store.serialize_cdr(
                store.types[COMPRESSED_IMAGE](header, "png", png), COMPRESSED_IMAGE
            )
            writer.write(writer.add_connection(topic, COMPRESSED_IMAGE, typestore=store), 77, raw)


@given(st.integers(0, 9))
def test_every_layout_decodes_to_the_same_grey(padding):
    for pixels, encoding, big_endian in (
        (GREY, "mono8", False),
        (np.dstack([GREY] * 3), "rgb8", False),
        (np.dstack([GREY] * 4), "bgra8", False),
        (GREY.astype("<u2") * 257, "mono16", False),
        ((GREY / 255 * 4095).round().astype(">u2"), "16UC1", True),
    ):
        decoded = decode_message(message(pixels, encoding, padding, big_endian))
        np.testing.assert_array_equal(decoded, GREY)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_red_in_a_bayer_image_weighs_as_red(pattern):
    tile = np.array([200 * (color == "r") for color in pattern], np.uint8).reshape(2, 2)
    assert decode_message(message(np.tile(tile, (4, 4)), f"bayer_{pattern}8"))[3, 3] == 60


@pytest.mark.parametrize(
    "change", [{"data": b"short"}, {"step": 3}, {"height": 0}, {"encoding": "x"}]
)
def test_a_malformed_message_is_refused(change):
    with pytest.raises(InputError):
        decode_message(SimpleNamespace(**vars(message(GREY, "mono8")) | change))


def test_a_hot_pixel_does_not_darken_a_12_bit_frame():
    pixels = np.full((400, 400), 4095, "<u2")
    pixels[0, 0] = 65535
    assert decode_message(message(pixels, "mono16")).min() == 255


def test_a_folder_is_read_in_natural_order_past_stray_files(tmp_path):
    for name in ("Frame10.PNG", "frame2.tiff", "frame1 é.bmp"):
        (tmp_path / name).write_bytes(cv2.imencode(name[name.index(".") :], GREY)[1].tobytes())
    for name in ("notes.txt", "._frame2.tiff"):
        (tmp_path / name).write_text("stray")
    names = [frame.name for frame in open_source(tmp_path).frames()]
    assert names == ["frame1 é.bmp", "frame2.tiff", "Frame10.PNG"]
    np.testing.assert_array_equal(loaded(tmp_path), [GREY] * 3)


def test_a_video_keeps_its_frames_and_rate(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 12, (64, 48))
    for level in (40, 120, 200):
        writer.write(np.full((48, 64, 3), level, np.uint8))
    writer.release()
    assert [image.mean() for image in loaded(tmp_path / "a.avi")] == pytest.approx(
        [40, 120, 200], abs=3
    )
    assert open_source(tmp_path / "a.avi").rate_hz == 12


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_keeps_images_and_stamps_even_without_its_metadata(tmp_path, storage):
    write_images(tmp_path / "bag", [(5_000_000_001, GREY), (6_000_000_002, 255 - GREY)], storage)
    (tmp_path / "bag/metadata.yaml").unlink()
    np.testing.assert_array_equal(loaded(tmp_path / "bag"), [GREY, 255 - GREY])
    stamps = [frame.stamp_ns for frame in open_source(tmp_path / "bag").frames()]
    assert stamps == [5_000_000_001, 6_000_000_002]


@pytest.mark.parametrize("mode", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
def test_among_several_topics_the_cameras_is_the_default(tmp_path, mode):
    write_compressed_images(tmp_path / "bag", ["/other", "/ssle/camera/image_raw"], mode)
    assert loaded(tmp_path / "bag")[0].max() == 1
    assert loaded(tmp_path / "bag", "other")[0].max() == 0


def test_an_unclear_topic_lists_the_choices(tmp_path):
    write_compressed_images(tmp_path / "bag", ["/left", "/right"])
    with pytest.raises(InputError, match="--topic: /left, /right"):
        open_source(tmp_path / "bag")


@given(st.floats(0, 0.9999))
def test_an_mcap_that_was_cut_anywhere_gives_its_whole_frames_and_says_so(
    bag, tmp_path_factory, share
):
    (whole,), frames = bag.glob("*.mcap"), loaded(bag)
    content = whole.read_bytes()
    kept = content[: int(share * len(content))]
    (cut := tmp_path_factory.getbasetemp() / "cut.mcap").write_bytes(kept)
    if (count := len(kept) // (len(content) // len(frames))) == 0:
        with pytest.raises(InputError, match="cut off before its first image"):
            open_source(cut)
        return
    found = loaded(cut)
    assert count <= len(found) <= count + 1 and "was cut off" in open_source(cut).notice
    np.testing.assert_array_equal(found, frames[: len(found)])


def test_a_damaged_bag_is_named(tmp_path):
    for name in ("a.mcap", "a.db3"):
        (tmp_path / name).write_bytes(b"neither kind of file" * 300)
        with pytest.raises(InputError, match="not a readable rosbag"):
            open_source(tmp_path / name)


@pytest.mark.parametrize("mode", [CompressionMode.FILE, CompressionMode.MESSAGE])
def test_a_compressed_bag_whose_metadata_has_another_qos_loses_nothing(tmp_path, mode):
    write_compressed_images(tmp_path / "bag", ["/image"], mode)
    metadata = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())
    (topic,) = metadata["rosbag2_bagfile_information"]["topics_with_message_count"]
    times = {
        k: {"sec": 0, "nsec": 0} for k in ("deadline", "lifespan", "liveliness_lease_duration")
    }
    kinds = dict.fromkeys(("history", "depth", "reliability", "durability", "liveliness"), 1)
    qos = times | kinds | {"avoid_ros_namespace_conventions": False}
    topic["topic_metadata"]["offered_qos_profiles"] = json.dumps([qos])
    (tmp_path / "bag/metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert len(loaded(tmp_path / "bag")) == 1


RED_BGR = np.full((8, 8, 3), (0, 0, 200), np.uint8)


@pytest.mark.parametrize(
    ("form", "stored"),
    [
        ("png", RED_BGR),
        ("rgb8; png compressed bgr8", RED_BGR),
        ("rgb8; tiff compressed ", RED_BGR[..., ::-1]),
        ("bayer_rggb8; png compressed ", np.tile(np.uint8([[200, 0], [0, 0]]), (4, 4))),
    ],
)
def test_red_stays_red_however_image_transport_compressed_it(form, stored):
    compressed = SimpleNamespace(format=form, data=cv2.imencode(".png", stored)[1])
    assert decode_message(compressed, color=True)[3, 3].tolist() == [200, 0, 0]
    assert decode_message(compressed)[3, 3] in (59, 60)


def test_a_bayer_image_that_was_compressed_as_grey_is_no_mosaic():
    data = cv2.imencode(".png", GREY)[1]
    compressed = SimpleNamespace(format="bayer_rggb8; jpeg compressed mono8", data=data)
    np.testing.assert_array_equal(decode_message(compressed), GREY)


@pytest.mark.parametrize(("encoding", "luma"), [("yuv422", 1), ("yuv422_yuy2", 0)])
def test_yuv_gives_its_brightness(encoding, luma):
    pixels = np.full((16, 16, 2), 128, np.uint8)
    pixels[..., luma] = GREY
    np.testing.assert_array_equal(decode_message(message(pixels, encoding)), GREY)
