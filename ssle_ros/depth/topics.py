"""What the depth stage says of each frame, for its node and for a bag of results alike."""

import math

from ssle_common import names
from ssle_common.geometry import field_extent
from ssle_common.rig import Rig
from ssle_common.robot.links import range_frame
from ssle_common.ros import records
from ssle_ros.depth.estimator import DepthFrame

RANGE_TOPIC, INFO_TOPIC, STDDEV_TOPIC = "range", "depth/camera_info", "depth/stddev"
DEPTH_TOPICS = {
    RANGE_TOPIC: records.Range,
    names.POINTS_TOPIC: records.PointCloud2,
    INFO_TOPIC: records.CameraInfo,
    **dict.fromkeys((names.DEPTH_TOPIC, STDDEV_TOPIC, names.PREVIEW_TOPIC), records.Image),
}


def depth_records(frame: DepthFrame, rig: Rig, stamp_ns: int) -> records.Records:
    header, limits_m = records.header(stamp_ns, names.SCOPE_FRAME), rig.working_range_m

    def nearest() -> records.Range:
        along_x = records.header(stamp_ns, range_frame(rig.lens))
        field_of_view_rad = 2 * math.atan(field_extent(rig.lens))
        return records.nearest(frame.nearest_m, limits_m, field_of_view_rad, along_x)

    return {
        RANGE_TOPIC: nearest,
        names.POINTS_TOPIC: lambda: records.cloud(frame.points_m(), header),
        names.DEPTH_TOPIC: lambda: records.image(frame.depth_m, header),
        INFO_TOPIC: lambda: records.pinhole_info(frame.camera, header),
        STDDEV_TOPIC: lambda: records.image(frame.stddev_m, header),
        names.PREVIEW_TOPIC: lambda: records.image(frame.preview(limits_m), header),
    }
