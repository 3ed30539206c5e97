"""The camera node: a FLIR camera, or a recording or the simulator played as a live camera."""

from ssle_common.ros.node import SsleNode
from ssle_ros.camera.feed import Feed
from ssle_ros.camera.flir import FlirFeed
from ssle_ros.camera.replay import ReplayFeed
from ssle_ros.camera.simulated import SimulatedFeed


class CameraNode(SsleNode):
    """Frames come on their own thread, so a slow one holds up neither diagnostics nor shutdown."""

    def __init__(self) -> None:
        super().__init__("camera")
        self.health.facts["source"] = source = self.setting("source", "sim")
        self.health.idle_message = "the source gives no frames yet"
        self._feed: Feed
        if source == "flir":
            self._feed = FlirFeed(self)
        elif source == "sim":
            self._feed = SimulatedFeed(self)
        else:
            self._feed = ReplayFeed(self, source)
        self.in_background(self._feed.run)

    def close(self) -> None:
        self._feed.close()
        super().close()
