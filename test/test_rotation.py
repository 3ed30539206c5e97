"""Sequences: the filter, coasting, Q, other sources of the angle, and anomalies."""

import cmath
import dataclasses
import math
from types import SimpleNamespace

import numpy as np
import pytest
import studies
from drawn import Drawn, errors
from hypothesis import given
from hypothesis import strategies as st

from ssle_calib_ros.tracker import Tracker
from ssle_calib_ros.tracking.anomalies import Anomaly, Inspector
from ssle_calib_ros.tracking.orbit import Sighting, fit_orbit
from ssle_common.errors import InputError
from ssle_common.geometry import Ellipse
from ssle_common.lens import Head
from ssle_common.rig import Optics
from ssle_common.robot.encoder import EncoderLog
from ssle_ros.sim.scope import SimulatedScope

Q = -0.02 + 0.015j
SCOPE = Drawn(marks=(("triangle", 0.0),))
BLACK = np.zeros((600, 800), np.uint8)


def turn(degrees, q=Q, scope=SCOPE):
    return [scope.turned(q, math.radians(angle)) for angle in degrees]


def follow(tracker, scopes):
    return [tracker.track(scope.image(seed)) for seed, scope in enumerate(scopes)]


def changed(rig, head=None, **changes):
    lens = dataclasses.replace(rig.lens, **changes)
    return Optics(format_version=1, lens=lens, head=head or Head())


def test_the_filter_cuts_the_jitter_of_a_still_scope(rig):
    scope, tracker = SCOPE.but(noise=3), Tracker(rig)
    images = [scope.image(seed, np.float32(25)) for seed in range(50)]

    def jitter(tracks):
        values = [(*t.boundary.center_px, t.boundary.radius_px, t.notch_angle_rad) for t in tracks]
        return np.diff(values[10:], axis=0).std(0)

    filtered, alone = (jitter([t().track(i) for i in images]) for t in (lambda: tracker, Tracker))
    assert (filtered < alone * (0.3, 0.3, 0.3, 0.6)).all()


def test_a_fast_turn_a_stop_a_slip_and_a_zoom_are_followed_with_no_lag(rig):
    scopes = turn([0, 0, 0, 0, 0, 1, 4, 15, 35, 55, 75, 95, 115, 115, 115, 113])
    scopes += [scopes[-1].but(center=scopes[-1].center + shift) for shift in (0.4, 2j, 14 + 9j)]
    scopes += [scopes[-1].but(radius=radius) for radius in (261, 263, 275)]
    for scope, track in zip(scopes, follow(Tracker(rig), scopes), strict=True):
        rim_px, notch_deg = errors(scope, track)
        assert track.pose and rim_px < 0.15 and notch_deg < 0.03


@pytest.mark.parametrize("hidden", ["all", "notch"])
def test_a_steady_turn_coasts_briefly_but_gives_no_pose(rig, hidden):
    scopes, tracker = turn(range(0, 44, 2)), Tracker(rig)
    follow(tracker, scopes[:8])
    images = (BLACK if hidden == "all" else s.but(marks=()).image() for s in scopes[8:-1])
    tracks = [tracker.track(image) for image in images]
    assert all(track.pose is None and track.problem for track in tracks)
    for scope, track in zip(scopes[8:14], tracks, strict=False):
        assert track.coasted_pose and track.angle_source == "coasted"
        assert track.notch_confidence == 0 and (track.confidence == 0) == (hidden == "all")
        assert max(errors(scope, track)) < 0.2
    assert tracks[-1].coasted_pose is None and tracks[-1].notch_angle_rad is None
    assert (tracks[-1].boundary is None) == (hidden == "all")
    assert tracker.track(scopes[-1].image()).pose


@pytest.mark.parametrize("gap_ns", [10**9, -(10**8)], ids=["a pause", "time runs back"])
def test_nothing_is_coasted_across_a_gap_or_from_one_frame(rig, gap_ns):
    tracker = Tracker(rig)
    tracker.track(SCOPE.image(), 0)
    assert tracker.track(BLACK, 3 * 10**7).boundary is None
    for n in range(2, 7):
        tracker.track(SCOPE.image(n), 3 * n * 10**7)
    assert tracker.track(BLACK, 18 * 10**7 + gap_ns).boundary is None


@given(
    st.complex_numbers(min_magnitude=0.015, max_magnitude=0.06),
    st.floats(0, 6),
    st.floats(-0.1, 0.1),
)
def test_q_comes_from_two_frames_with_a_notch_or_from_three_centres(q, angle, squeeze):
    scopes = turn((0, 110, 230), q, Drawn(angle=angle, squeeze=squeeze))
    pivot = scopes[0].center + scopes[0].radius * scopes[0].to_image(q)
    rims = [Ellipse((s.center.real, s.center.imag), s.radius, squeeze) for s in scopes]
    two = fit_orbit([Sighting(rim, s.angle) for rim, s in zip(rims[:2], scopes, strict=False)])
    three = fit_orbit([Sighting(rim, None) for rim in rims])
    assert two.q_radii == pytest.approx(q) and three.size_radii == pytest.approx(abs(q))
    assert [complex(*orbit.pivot_px) for orbit in (two, three)] == pytest.approx([pivot] * 2)
    assert fit_orbit([Sighting(rims[0], angle)] * 5) is None


@pytest.mark.parametrize("marks", [SCOPE.marks, ()], ids=["notch", "no notch"])
def test_q_is_found_online_with_no_rig(marks):
    tracker = Tracker()
    follow(tracker, turn(range(0, 200, 14), scope=SCOPE.but(marks=marks)))
    pivot = SCOPE.center + SCOPE.radius * SCOPE.to_image(Q)
    assert abs(complex(*tracker.inspector.orbit.pivot_px) - pivot) < 0.1


def test_a_wrong_lens_is_called_out_until_the_right_one_has_turned(rig):
    tracker = Tracker(rig)
    last = follow(tracker, turn(range(0, 100, 9), q=0.01j))[-1]
    assert last.anomaly is Anomaly.WRONG_LENS and "wrong lens" in last.problem
    for image in [BLACK] * 12 + [SCOPE.image()]:
        track = tracker.track(image)
        assert track.anomaly and not (track.pose or track.coasted_pose)
    assert follow(tracker, turn(range(0, 70, 9)))[-1].pose and tracker.inspector.turns_rightly


def test_a_swap_to_a_wrong_lens_is_noticed_after_the_right_one_passed(rig):
    tracks = follow(Tracker(rig), turn(range(0, 90, 9)) + turn(range(90, 220, 9), q=0.01j))
    assert tracks[9].pose and tracks[-1].anomaly is Anomaly.WRONG_LENS


def test_a_bad_seat_shows_on_one_frame_and_outranks_its_wrong_q(rig):
    tracker = Tracker(rig)
    tracks = follow(tracker, turn(range(0, 100, 9), 0.01j, SCOPE.but(squeeze=0.003j)))
    assert {track.anomaly for track in tracks} == {Anomaly.BADLY_SEATED}
    assert "pixel_aspect" not in tracks[0].problem
    assert "pixel_aspect: 1.083" in Tracker(rig).track(SCOPE.but(squeeze=-0.04).image()).problem


def test_an_elliptical_stop_is_followed_and_a_round_one_is_another_lens(rig):
    scope = SCOPE.but(stop=cmath.rect(0.04, 2), radius=250)
    optics = changed(rig, stop_stretch=(scope.stop.real, scope.stop.imag))
    scopes = turn(range(0, 150, 15), scope=scope)
    for true, track in zip(scopes, follow(Tracker(optics), scopes), strict=True):
        assert track.pose and max(errors(true, track)) < 0.1
    assert Tracker(optics).track(SCOPE.image()).anomaly is Anomaly.WRONG_LENS


@pytest.mark.parametrize("trouble", ["slides", "slips", "zooms", "unrelated"])
def test_the_right_lens_raises_no_alarm_when_its_coupler(rig, trouble):
    rng, scopes = np.random.default_rng(0), []
    for n, scope in enumerate(turn(range(0, 160, 8))):
        shift = {"slides": 0.7 * n, "slips": 9j * (n // 6), "zooms": 0.3j * n}.get(trouble)
        shift = complex(*rng.normal(0, 6, 2)) if shift is None else shift
        scopes.append(scope.but(center=scope.center + shift, radius=255 + n * (trouble == "zooms")))
    assert all(track.pose for track in follow(Tracker(rig), scopes))


@pytest.mark.parametrize("seed", [0, 1])
def test_faults_of_the_stated_size_are_named_on_random_rigs(seed):
    names = {"right": "none", "wrong lens": "wrong lens", "badly seated": "badly seated"}
    assert studies.verdicts(seed) == names


@pytest.mark.parametrize(("sign", "trusted"), [(1, True), (-1, False)], ids=["true", "reversed"])
def test_an_encoder_bridges_a_hidden_notch_only_if_it_has_agreed_with_it(rig, sign, trusted):
    tracker = Tracker(rig)
    for n, scope in enumerate(turn(range(0, 100, 4))):
        image = (scope if n < 4 else scope.but(marks=())).image(n)
        track = tracker.track(image, None, sign * scope.angle + 2.5)
    if trusted:
        assert track.pose and track.angle_source == "encoder" and errors(scope, track)[1] < 0.03
    else:
        assert track.notch_angle_rad is None and "encoder angle disagreed" in track.problem


def test_a_scope_declared_fixed_loses_that_angle_once_its_notch_has_moved(rig):
    tracker = Tracker(changed(rig, Head(fixed_roll_deg=math.degrees(SCOPE.angle) + 90)))
    hidden = SCOPE.but(marks=()).image()
    assert tracker.track(hidden).angle_source == "fixed"
    assert tracker.track(turn([20])[0].image()).angle_source == "notch"
    assert tracker.track(hidden).pose is None


def test_the_encoder_is_interpolated_across_its_wrap_but_not_across_gaps():
    log, ms = EncoderLog(), 10**6
    for stamp_ms, position in ((0, 3.1), (10, 3.2 - math.tau), (20, 3.3 - math.tau), (500, 0.0)):
        log.add(SimpleNamespace(name=["roll"], position=[position]), stamp_ms * ms)
        log.add(SimpleNamespace(name=["gripper"], position=[9.0]), stamp_ms * ms + 1)
        if stamp_ms == 20:
            assert [log.at(t * ms) for t in (5, 20, 40)] == pytest.approx([3.15, 3.3, 3.5])
    assert [log.at(t * ms) for t in (-1, 250, 600)] == [None] * 3
    log = EncoderLog()
    log.add(SimpleNamespace(name=["elbow", "wrist"], position=[1.0, 2.0]), 0)
    assert log.at(0) is None and "elbow, wrist" in log.problem


@pytest.mark.parametrize("told", ["frozen", "degrees", "fixed"])
def test_an_angle_that_does_not_follow_the_orbit_is_called_out(rig, told):
    head = Head(fixed_roll_deg=math.degrees(SCOPE.angle) + 90 if told == "fixed" else None)
    tracker = Tracker(changed(rig, head, notch=None, rotation_center_radii=None))
    for scope in turn(range(0, 180, 6), scope=SCOPE.but(marks=())):
        track = tracker.track(scope.image(), None, math.degrees(scope.angle) * (told == "degrees"))
    assert track.anomaly is Anomaly.WRONG_ANGLE and track.pose is None


@given(st.complex_numbers(max_magnitude=15), st.integers(0, 20), st.booleans())
def test_a_slip_is_no_other_orbit_with_or_without_the_notch(rig, slip, after, hidden):
    inspector = Inspector(rig.lens, 0.0)
    for n, scope in enumerate(turn(range(0, 170, 8))):
        center = scope.center + slip * (n > after)
        boundary = Ellipse((center.real, center.imag), scope.radius)
        inspector.check_turn(Sighting(boundary, None if hidden else scope.angle), None)
        assert inspector.anomaly is None


def test_a_true_encoder_passes_both_checks_and_one_bad_sample_fails_neither(rig):
    tracker = Tracker(changed(rig, notch=None))
    for n, scope in enumerate(turn(range(0, 560, 7), scope=SCOPE.but(marks=()))):
        reading = None if n > 40 else scope.angle + math.pi / 2 + (n == 40)
        assert tracker.track(scope.image(n), None, reading).anomaly is None
    with pytest.raises(InputError, match="nan"):
        tracker.track(BLACK, None, math.nan)


def test_a_wrong_lens_shows_through_jitter_and_in_three_frames(rig):
    rng = np.random.default_rng(0)
    scopes = turn(range(0, 360, 10), q=Q + 0.04)
    shaky = [scope.but(center=scope.center + complex(*rng.normal(0, 0.4, 2))) for scope in scopes]
    for shown in (shaky, scopes[:15:6]):
        assert follow(Tracker(rig), shown)[-1].anomaly is Anomaly.WRONG_LENS


@pytest.mark.parametrize("size", [(720, 540), (640, 480)])
def test_a_lit_disc_that_touches_the_rim_is_no_bad_seat(rig, size):
    assert Tracker(rig).track(SimulatedScope(rig, 913, size).frame().image).pose
