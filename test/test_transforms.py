"""Poses over time: the tree of `/tf`, and pose files as users save them."""

from types import SimpleNamespace as Fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssle_common.errors import InputError
from ssle_common.robot.poses import from_quaternion, from_vector, rotation_of
from ssle_common.robot.transforms import TransformTree
from ssle_common.robot.tum import read_tum, tum_text

MS = 10**6
CLEAN = "1.5 0.01 -0.02 0.25 0 0 0.6 0.8\n1.6 0.02 -0.02 0.25 0 0 0 1\n"


def add(tree, parent, child, T, stamp_ns=None):
    sec, nanosec = divmod(stamp_ns or 0, 10**9)
    transform = Fields(
        translation=Fields(**dict(zip("xyz", T[:3, 3], strict=True))),
        rotation=Fields(**dict(zip("xyzw", rotation_of(T).as_quat(), strict=True))),
    )
    header = Fields(frame_id=parent, stamp=Fields(sec=sec, nanosec=nanosec))
    tree.add(Fields(header=header, child_frame_id=child, transform=transform), stamp_ns is None)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_a_pose_is_interpolated_through_a_common_ancestor(seed, share):
    rng, tree = np.random.default_rng(seed), TransformTree()
    T_world_base, T_world_arm, T_tool_scope = (
        from_vector(*rng.normal(size=(2, 3))) for _ in range(3)
    )
    step = rng.uniform(-1, 1, (2, 3))
    add(tree, "/world", "base", T_world_base)
    add(tree, "tool", "scope", T_tool_scope)
    add(tree, "world", "tool", T_world_arm @ from_vector(*step), 200 * MS)
    add(tree, "world", "tool", T_world_arm, 100 * MS)
    expected = np.linalg.inv(T_world_base) @ T_world_arm @ from_vector(*share * step) @ T_tool_scope
    assert np.allclose(
        tree.lookup("base", "scope", round((1 + share) * 100 * MS)), expected, atol=1e-6
    )


def test_a_repeated_stamp_replaces_its_sample():
    tree = TransformTree()
    for x in (1, 2):
        add(tree, "base", "tool", from_vector((0, 0, 0), (x, 0, 0)), 0)
    assert tree.lookup("base", "tool", 0)[0, 3] == 2


def test_no_pose_is_made_up():
    tree = TransformTree()
    for stamp_ms in (5000, 5100, 6000):
        add(tree, "base", "tool", np.eye(4), stamp_ms * MS)
    known = [tree.lookup("base", "tool", ms * MS) is not None for ms in (4999, 5050, 5500, 6001)]
    assert known == [False, True, False, False] and tree.lookup("base", "other", 5050 * MS) is None
    add(tree, "base", "tool", np.eye(4), 1000 * MS)
    assert tree.lookup("base", "tool", 5050 * MS) is None


@given(st.integers(0, 2 * 10**18), st.integers(0, 10**6))
def test_a_written_trajectory_reads_back_to_the_nanosecond(tmp_path_factory, stamp_ns, seed):
    T, path = (
        from_vector(*np.random.default_rng(seed).normal(size=(2, 3))),
        tmp_path_factory.mktemp("t") / "p",
    )
    path.write_text(tum_text([(stamp_ns, T)], "metres"))
    ((read_ns, sample),) = read_tum(path)
    assert read_ns == stamp_ns and np.allclose(
        from_quaternion(sample[:3], sample[3:]), T, atol=1e-6
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPoses of 4 January\r\n\r\nTime,TX,TY,TZ,QX,QY,QZ,QW\r\n"
        + CLEAN.replace(" ", ",").replace("\n", "\r\n")
        + ",,,,\r\n",
        CLEAN.replace(" ", ";").replace(".", ","),
        CLEAN.replace(" ", "\t").replace(".", ","),
        CLEAN.replace(" ", ", "),
        "# comment\n" + CLEAN.replace("\n", "  # more\r"),
    ],
)
def test_a_pose_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "saved").write_bytes(text.encode())
    assert read_tum(tmp_path / "saved") == read_tum(tmp_path / "clean")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (tum_text([(0, np.eye(4))], "unscaled"), "unscaled"),
        ("", "holds no line"),
        ("# t x y z qw qx qy qz\n" + CLEAN, "in the order"),
        (CLEAN + "1.7 0 0 0 0 0 1\n", "line 3"),
        (CLEAN.replace("0.01", "nan"), "line 1"),
        (CLEAN.replace("1.5", "n/a"), "line 1"),
        (CLEAN.replace("1.5", "#DIV/0!"), "line 1 .* '#DIV/0!'"),
        (CLEAN.replace("1.5", "1e300"), "no time in seconds"),
        (CLEAN.replace("0.8", "8"), "unit quaternion"),
        (CLEAN.replace("0.01", "10").replace(" 0.02", " 20"), "millimetres"),
    ],
)
def test_a_slip_in_a_pose_file_is_named(tmp_path, text, cause):
    (tmp_path / "p").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_tum(tmp_path / "p")
