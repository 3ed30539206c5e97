"""The reconstruction node's topics."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ssle_common import names
from ssle_common.robot.poses import rotation_of
from ssle_common.ros import records
from ssle_common.ros.node import SsleNode

if TYPE_CHECKING:
    from endovggt_ros.fusion.result import Reconstruction

MAX_PUBLISHED_POSES = 2000
_KINDS = {
    names.FUSED_TOPIC: records.PointCloud2,
    names.UNSCALED_TOPIC: records.PointCloud2,
    names.PATH_TOPIC: records.Path,
}


class CloudOutput:
    """Fusing the window is work, so it is done only for a reader that lacks the result."""

    def __init__(self, node: SsleNode, base_frame: str) -> None:
        for topic, kind in _KINDS.items():
            node.advertise(topic, kind, latched=True)
        self._node, self._base_frame, self._header = node, base_frame, records.header(0)
        self._served = [0] * len(_KINDS)
        self._filled: set[str] = set()
        self._stale = False

    def changed(self) -> None:
        self._stale = True

    def update(self, build: "Callable[[], Reconstruction | None]") -> None:
        readers = [self._node.readers(topic) for topic in _KINDS]
        joined = any(now > before for now, before in zip(readers, self._served, strict=True))
        self._served = readers
        if not (joined or (self._stale and (any(readers) or self._filled))):
            return
        self._stale = False
        wanted = self._records(result) if (result := build()) else {}
        # What no longer holds is cleared, so that no reader is left with it.
        cleared = {topic: partial(self._empty, topic) for topic in self._filled - wanted.keys()}
        self._node.send({**cleared, **wanted})
        self._filled = set(wanted)

    def _records(self, result: "Reconstruction") -> records.Records:
        frame = self._base_frame if result.in_base_frame else names.MAP_FRAME
        self._header = header = records.header(result.times_ns[-1], frame)
        cloud = partial(records.colored_cloud, result.points, result.colors, header)
        if not result.metric:
            return {names.UNSCALED_TOPIC: cloud}
        T = result.T_map_camera[-MAX_PUBLISHED_POSES:]
        samples = np.hstack((T[:, :3, 3], rotation_of(T).as_quat())).tolist()
        path = partial(records.path, result.times_ns[-len(samples) :], samples, header)
        return {names.FUSED_TOPIC: cloud, names.PATH_TOPIC: path}

    def _empty(self, topic: str) -> object:
        if topic == names.PATH_TOPIC:
            return records.path([], [], self._header)
        nothing = np.empty((0, 3), np.uint8)
        return records.colored_cloud(nothing, nothing, self._header)
