"""`ssle handeye`: gather stations from a bag or from live topics, fit, and write the results."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.handeye import calibrate
from ssle_calib_ros.handeye.fit import Fit
from ssle_calib_ros.handeye.stations import StationCollector
from ssle_cli.progress import say, with_progress, write_keeping
from ssle_common.bags.robot_log import RobotLog
from ssle_common.errors import InputError, WorkError
from ssle_common.frames import AngleTopic, FrameSource
from ssle_common.names import HEAD_LINK
from ssle_common.rig import Optics, rig_yaml
from ssle_common.robot.arm import RecordedTree
from ssle_common.robot.handeye_file import mount_yaml
from ssle_common.robot.links import Transform, held_part
from ssle_common.robot.poses import link_of
from ssle_common.robot.urdf import origin_of

ENOUGH_STATIONS = 15
PATIENCE_S = 5.0


@dataclass(frozen=True)
class Job:
    boards: list[Board]
    """What the user's board could be."""
    optics: Optics
    output: Path
    held: str | None
    base_frame: str
    tool_frame: str
    to_check: Transform | None
    """A calibration to try on the views, in place of making one."""

    def fit(self, collector: StationCollector) -> Fit:
        given = collector.stations, collector.boards[0], self.optics.lens
        if self.to_check:
            return calibrate.try_mount(*given, self.to_check)
        return calibrate.calibrate_mount(*given, self.held)


def from_bag(source: FrameSource, job: Job) -> None:
    if not source.bag:
        raise InputError(f"{source.path}: not a rosbag, so it holds no poses of the arm")
    tree = RecordedTree(RobotLog(source.bag))
    if gap := tree.first_gap(job.base_frame, [job.tool_frame]):
        raise InputError(f"{source.path}: it lacks the arm's poses: {gap}")
    collector = StationCollector(job.boards, job.optics, must_be_still=False)
    for frame in with_progress(source):
        tree.read_past(stamp_ns := frame.stamp_ns or 0, [job.base_frame, job.tool_frame])
        collector.add(frame, tree.lookup(job.base_frame, job.tool_frame, stamp_ns))
    _finish(collector, job, f"{source.path}: ")


def from_topics(topic: str | None, angles: AngleTopic | None, job: Job) -> None:
    """Tell the user what is missing, until nothing is or they press Ctrl-C."""
    from ssle_cli.work.live_node import listening
    from ssle_common.ros.messages import HAS_TF

    if not HAS_TF:
        raise WorkError("this command reads /tf, and so needs tf2_msgs: source a ROS install")

    collector = StationCollector(job.boards, job.optics, must_be_still=True)
    say("move the arm, and pause with the board in view. Ctrl-C ends with the poses taken so far")
    with listening(topic, angles) as listener:
        tree = listener.transforms

        def explain() -> None:
            gap = tree.gap(job.base_frame, job.tool_frame)
            if cause := gap or _commonest(collector):
                say(f"waiting: {cause}")
            collector.skipped.clear()

        listener.node.every(PATIENCE_S, explain)
        for frame in listener.frames():
            T = tree.await_pose(job.base_frame, job.tool_frame, frame.stamp_ns or 0, listener.spin)
            if collector.add(frame, T):
                next_step = _next_step(collector, job)
                say(f"poses: {len(collector.stations)}; {next_step or 'that is enough'}")
                if not next_step:
                    break
    _finish(collector, job, "")


def _next_step(collector: StationCollector, job: Job) -> str:
    try:
        result = job.fit(collector)
    except WorkError as error:
        return str(error)
    if len(collector.stations) < ENOUGH_STATIONS or not calibrate.is_precise(result):
        return calibrate.MORE_MOTION
    return ""


def _commonest(collector: StationCollector) -> str | None:
    return next((f"in {n} frames, {cause}" for cause, n in collector.skipped.most_common(1)), None)


def _finish(collector: StationCollector, job: Job, where: str) -> None:
    if cause := _commonest(collector):
        say(f"{where}skipped: {cause}")
    try:
        result = job.fit(collector)
        print(
            f"residual     {1000 * result.residual_m:.3f} mm RMS at the board's corners, over "
            f"{len(result.stations)} of {len(collector.stations)} poses"
        )
        if job.to_check:
            print(f"mount        {calibrate.check_mount(result, collector.boards[0])}")
    except WorkError as error:
        raise WorkError(f"{where}{error}") from error
    if not job.to_check:
        _write(result, job)


def _write(result: Fit, job: Job) -> None:
    model = result.model
    mount = link_of(job.tool_frame, model.mount_link, model.T_tool_mount)
    write_keeping(job.output, mount_yaml(mount, job.output.stem, job.base_frame))
    print(
        f"uncertainty  {1000 * result.stddev_m:.3f} mm and {math.degrees(result.stddev_rad):.3f}°, "
        "by the scatter alone\n"
        f"mount        the arm holds the {held_part(mount)}: {mount.parent} to {mount.child}\n"
        'origin       xyz="{xyz}" rpy="{rpy}"'.format(**origin_of(mount))
    )
    say(f"wrote {job.output}")
    if (lens := model.lens) != job.optics.lens:
        rig_path = job.output.with_name(f"{job.output.stem}_rig.yaml")
        write_keeping(rig_path, rig_yaml(replace(job.optics, lens=lens)))
        print(
            f"tip          {1000 * math.hypot(*lens.shaft_offset_m):.2f} mm off the shaft's axis; "
            f"view angle {lens.view_angle_deg:.2f}°, yaw {lens.view_yaw_deg:.2f}°"
        )
        say(f"wrote {rig_path}, which has this tip: use it as the rig file from now on")
    if mount.child == HEAD_LINK and not calibrate.has_turned(result.stations):
        say("the scope has hardly turned, so this holds only near that roll")
    if not calibrate.is_precise(result):
        say(f"for a better result, {calibrate.MORE_MOTION}")
