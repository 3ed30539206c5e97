"""Frames that others rendered or recorded. Nothing is trained or tuned on them."""

import math

import numpy as np
import pytest
import real_stripes
import safety
import studies
import yaml
from helpers import cloud_errors_mm, depth_score, json_lines, read_ply, ssle, truth_of

from ssle_calib_ros.tracker import Tracker
from ssle_common.bags.reader import Bag
from ssle_common.errors import InputError
from ssle_common.lens import Head, Lens
from ssle_common.rig import Optics
from ssle_common.sources import open_source


def tracked(folder, *options):
    truths = truth_of(folder)
    rows = json_lines(ssle("track", folder / "images", "--json", *options))
    assert len(rows) == len(truths)
    return [(row, truths.get(row["name"]) or truths[row["name"][:-4]]) for row in rows]


@pytest.mark.parametrize(
    ("name", "rim_px", "notch_deg"), [("rendered/depth", 0.08, 0.02), ("real/boundary", 1.0, 0.3)]
)
def test_tracking(shared, name, rim_px, notch_deg):
    pairs = tracked(shared / name)
    for key in ("center", "notch_angle_deg"):
        assert [row[key] is None for row, _ in pairs] == [true[key] is None for _, true in pairs]
    rims = [
        math.dist(r["center"], t["center"]) + abs(r["radius"] - t["radius"])
        for r, t in pairs
        if t["center"]
    ]
    turns = [r["notch_angle_deg"] - t["notch_angle_deg"] for r, t in pairs if t["notch_angle_deg"]]
    assert np.mean(rims) < rim_px
    assert np.mean([abs(math.remainder(turn, 360)) for turn in turns]) < notch_deg


def test_the_filter_keeps_up_with_play_in_a_real_coupler(shared):
    gaps_px = studies.video_gaps_px(shared / "real/video/laparoscopy.mp4")
    assert len(gaps_px) == 120 and max(gaps_px) < 1


def test_real_play_is_no_turn_of_a_fixed_scope(shared):
    lens = Lens(focal_length_radii=1.5, division_xi=0, principal_point_radii=(0, 0))
    tracker = Tracker(Optics(format_version=1, lens=lens, head=Head(1.008, fixed_roll_deg=0)))
    frames = open_source(shared / "real/video/laparoscopy.mp4").frames()
    assert not any(tracker.track(frame.load()).anomaly for frame in frames)


def test_real_dots_that_were_left_out_fit_no_worse_than_under_opencv(shared):
    ours_px, opencv_px = (studies.held_out_errors(shared / "real/boundary") ** 2).mean(0) ** 0.5
    assert ours_px <= opencv_px


def test_calibrating_from_path_traced_pairs(shared, tmp_path):
    boards, scenes, rig = (
        shared / "rendered/calibration",
        shared / "rendered/depth",
        tmp_path / "r.yaml",
    )
    ssle("calibrate", boards, "--board", "11x8", "--square-mm", 5, "-o", rig)
    for row, true in tracked(boards, "--rig", rig):
        assert row["focal_px"] == pytest.approx(true["focal_px"], rel=0.002)
        assert math.dist(row["principal_point"], true["principal_point"]) < 0.5
    scores = []
    for name in (rig, "reference"):
        ssle("depth", scenes, "-o", tmp_path, "--rig", name)
        scores.append(depth_score(scenes, tmp_path))
    assert scores[0][0] < scores[1][0] + 0.15 and scores[0][1] > 0.9
    too_near = ssle("depth", shared / "rendered/too_near", "-o", tmp_path, "--rig", rig)
    assert too_near.stderr.count("nearer") == 2 and "0 of 2 frames" in too_near.stderr


def test_depth_on_path_traced_frames(shared, tmp_path, backend):
    folder = shared / "rendered/depth"
    ssle("depth", folder, "-o", tmp_path, "--rig", "reference", "--backend", backend)
    mae_mm, coverage = depth_score(folder, tmp_path)
    assert mae_mm <= 0.25 and coverage >= 0.9


def test_degraded_frames_keep_their_accuracy_and_clean_ones_their_stddev(shared, rig, backend):
    frames = safety.path_traced(shared / "rendered/depth")
    scores = {
        name: safety.score(rig, safety.degraded(frames, name), backend) for name in safety.DEGRADED
    }
    for name, score in scores.items():
        assert score["mae_mm"] <= 0.7 and score["coverage"] >= 0.75, name
        assert score["over_5mm"] <= (0.001 if name == "none" else 0.003), name
    assert 0.9 <= scores["none"]["within_2_stddev"] <= 0.98


def test_the_phase_stage_finds_the_rows_of_a_real_projector(shared):
    errors = real_stripes.all_errors(shared / "real/stripes")
    for period in (16, 32, 64):
        both_poses = np.hstack([each for (_, p), each in errors.items() if p == period])
        assert np.median(abs(both_poses), 1).max() <= 1 / 50, period


def test_tissue_that_is_too_near_is_not_reported_far(shared, tmp_path, backend):
    folder = shared / "rendered/too_near"
    result = ssle("depth", folder, "-o", tmp_path, "--rig", "reference", "--backend", backend)
    assert result.stderr.count("nearer") == 2
    for name in truth_of(folder):
        assert (cloud_errors_mm(read_ply(tmp_path / f"{name}.ply"), folder, name) < 10).all()


@pytest.mark.parametrize(
    ("name", "count"),
    [("real/boundary", 37), ("rendered/orbit_white", 8), ("real/video/laparoscopy.mp4", 120)],
)
def test_frames_without_stripes_give_no_points_and_say_why(shared, tmp_path, name, count):
    result = ssle("depth", shared / name, "-o", tmp_path, "--rig", "reference")
    assert result.stderr.count("no stripes") == count
    assert [len(read_ply(path)) for path in tmp_path.glob("*.ply")] == [0] * count


def test_bags_that_ros_wrote(shared):
    frames = open_source(shared / "real/bags/images_sqlite3").frames()
    assert [frame.load().shape for frame in frames] == [(2, 2)] * 3
    for name in ("talker_mcap", "split_sqlite3", "empty_sqlite3"):
        with pytest.raises(InputError, match="holds no images"):
            open_source(shared / "real/bags" / name)


def test_no_message_of_those_bags_is_lost(shared):
    folders = sorted((shared / "real/bags").iterdir())
    for folder in folders:
        stated = yaml.safe_load((folder / "metadata.yaml").read_text())
        count = stated["rosbag2_bagfile_information"]["message_count"]
        bag = Bag(folder, sorted([*folder.glob("*.mcap"), *folder.glob("*.db3")]))
        times_ns = [each.time_ns for each in bag.read({topic for topic, _ in bag.counts})]
        assert len(times_ns) == bag.counts.total() == count and times_ns == sorted(times_ns)
    assert len(folders) >= 6
