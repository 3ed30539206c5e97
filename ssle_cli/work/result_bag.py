"""`ssle depth --bag`: all that the nodes would publish, for every frame, as a rosbag."""

from ssle_calib_ros.topics import TrackerTopics
from ssle_common import names
from ssle_common.bags.robot_log import RobotLog
from ssle_common.bags.writer import Write
from ssle_common.frames import Frame, FrameSource
from ssle_common.rig import Rig
from ssle_common.robot.links import Transform
from ssle_common.ros import records
from ssle_ros.depth.topics import depth_records
from ssle_ros.pipeline import Measurement

USUAL_RATE_HZ = 26.0
"""For image files. They and videos have no stamps, and begin at one second."""


class ResultBag:
    """Every time in it comes from the input, so a second run writes the same bytes."""

    def __init__(self, source: FrameSource, rig: Rig, mount: Transform | None) -> None:
        self._rig = rig
        self._rate_hz, self._count = source.rate_hz or USUAL_RATE_HZ, 0
        log = RobotLog.for_mount(source.bag, mount) if source.bag else None
        self._topics = TrackerTopics(rig.lens, (log and log.held) or "head", mount)
        self._arm = log.playback() if log else None
        self._fixed = records.tf(self._topics.fixed).transforms + (log.static if log else [])

    def add(self, write: Write, frame: Frame, shape: tuple[int, ...], result: Measurement) -> None:
        stamp_ns = frame.stamp_ns or round(1e9 * (1 + self._count / self._rate_hz))
        time_ns = frame.recorded_ns or stamp_ns
        if not self._count:
            write(names.STATIC_TF_TOPIC, time_ns, records.TFMessage(self._fixed))
        self._count += 1
        for recorded in self._arm.before(time_ns) if self._arm else ():
            write(recorded.topic, recorded.time_ns, recorded.message)
        outputs = {
            **self._topics.of_frame(result.track, shape, lambda: result.rectified, stamp_ns),
            **depth_records(result.depth, self._rig, stamp_ns),
        }
        for topic, build in outputs.items():
            write(topic, time_ns, build())
