import dataclasses

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from ssle_common.errors import InputError
from ssle_common.resources import resource
from ssle_common.rig import Mask, load_rig, save_rig
from ssle_common.yaml_files import read_yaml
from ssle_ros.depth.carrier import Carrier
from ssle_ros.sim.rigs import random_rig

VERSION_1 = (ROOT / "test/data/rig_v1.yaml").read_text()


def load_text(folder, content):
    (folder / "rig.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_rig(folder / "rig.yaml")


@pytest.mark.parametrize(
    "content",
    [
        VERSION_1,
        VERSION_1.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        VERSION_1.encode("utf-16"),
        "# Scope 2, Zürich\n---\n" + VERSION_1.replace("0.0045", "45e-4"),
    ],
    ids=["version 1", "windows", "utf-16", "comment and exponent"],
)
def test_a_file_as_editors_save_it_gives_the_same_rig(rig, tmp_path, content):
    assert load_text(tmp_path, content) == rig


@given(seed=st.integers(0, 10**6))
def test_a_saved_rig_loads_equal(tmp_path_factory, seed):
    rig, path = random_rig(np.random.default_rng(seed)), tmp_path_factory.getbasetemp() / "r.yaml"
    save_rig(rig, path)
    assert load_rig(path) == rig


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version: 1", "format_version: 2", "format_version"),
        ("format_version: 1", "", "no format_version"),
        ("phase_periods", "phase_period", "mask.phase_period: unknown key"),
        ("0.0045", "4.5", "position_m.*metres"),
        ("[0.055, 0.150]", "[55, 150]", "working_range_m.*metres"),
        ("[0.055, 0.150]", "[0.150, 0.055]", "working_range_m"),
        ("0.054", "0,054", "mask.period"),
        ("0.054", ".nan", "mask.period"),
        ("focal_length_radii: 1.5", "focal_length_radii: yes", "focal_length_radii"),
        ("focal_length_radii: 1.5", "focal_length_radii: 0.5", "rim has no ray"),
        ("  period: 0.054", "  period: 0.054\n  period: 0.06", "period is set again"),
        ("  period", "\tperiod", "not valid YAML on line 17"),
        ("rotation_vector_deg: [", "rotation_vector_deg: [1e300, 0, 0]  # ", "less than or equal"),
        ("mask:", "#" * 70_000, "limit"),
        ("  view_angle_deg: 0.0", "  fisheye: [0, 0, 0, 0]", "exactly one of"),
        ("division_xi: -0.25", "brown: [-0.3, 0.1]", "brown must be .k1, k2, p1, p2, k3"),
        ("division_xi: -0.25", "brown: [-0.6, 0, 0, 0, 0]", "rim has no ray"),
        ("half_width_deg: 2.5", "outline: [[-1, 0], [0, 1], [1, 1]]", "start and end"),
        ("working_range_m: [0.055, 0.150]", "", "working_range_m: Field required"),
    ],
)
def test_a_slip_is_named_in_one_line(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"^\S*rig.yaml: .*{cause}.*\Z"):
        load_text(tmp_path, VERSION_1.replace(old, new))


@given(position=st.integers(0, len(VERSION_1)), damage=st.binary(min_size=1, max_size=6))
def test_a_damaged_file_loads_or_is_refused_by_name(tmp_path_factory, position, damage):
    content = VERSION_1.encode()
    try:
        rig = load_text(
            tmp_path_factory.getbasetemp(), content[:position] + damage + content[position:]
        )
    except InputError as error:
        assert "rig.yaml" in str(error)
    else:
        assert rig.format_version == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"working_range_m": (0.03, 0.15)}, "two depths look alike"),
        ({"working_range_m": (0.1, 0.101)}, "hardly move"),
        ({"mask": Mask(0.01), "working_range_m": (0.1, 0.12)}, "stripes of 3.4 rectified pixels"),
    ],
)
def test_depth_refuses_stripes_that_it_cannot_decode(rig, change, cause):
    with pytest.raises(InputError, match=cause):
        Carrier(dataclasses.replace(rig, **change))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("010", "010"),
        ("1:30", "1:30"),
        ("1e-5", 1e-5),
        ("-.5", -0.5),
        ("+7", 7),
        ("'7'", "7"),
        ("0x10", "0x10"),
    ],
)
def test_a_number_is_read_as_typed_or_stays_text(tmp_path, text, value):
    (tmp_path / "a.yaml").write_text(f"a: {text}")
    assert repr(read_yaml(tmp_path / "a.yaml")) == repr({"a": value})


def test_a_leading_zero_is_no_octal_angle(tmp_path):
    text = (
        resource("config/reference_rig.yaml")
        .read_text()
        .replace("view_angle_deg: 0.0", "view_angle_deg: 030")
    )
    (tmp_path / "a.yaml").write_text(text)
    assert load_rig(tmp_path / "a.yaml").lens.view_angle_deg == 30


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 40 + "]" * 40, "limit of 32 levels"),
        ("[" * 9000 + "]" * 9000, "limit of 32 levels"),
        ("a: &a [*a]", "limit of 32 levels"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "100000 values",
        ),
        ("camera_matrix: {rows: 3}", "camera_info file.*ssle calibrate"),
    ],
    ids=["deep", "deeper", "cycle", "aliases", "camera_info"],
)
def test_yaml_past_a_limit_or_of_another_kind_is_named(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_rig(tmp_path / "a.yaml")
