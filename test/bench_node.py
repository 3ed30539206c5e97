"""The simulated bench behind its real interfaces: the Zivid's ROS driver, and a Zaber's port."""

import array
import os
import select
import threading
import tty
from contextlib import contextmanager

import numpy as np
from ros_client import client
from sensor_msgs.msg import PointCloud2, PointField
from std_srvs.srv import Trigger

STEP_UM, LIMIT_STEPS = 0.5, 100_000


class ZaberPort:
    """One stage that speaks Zaber's ASCII protocol on a pseudo-terminal."""

    def __init__(self, on_move=lambda position_m: None):
        self.homed, self.moves_m, self._on_move = True, [], on_move
        self._end, self._other_end = os.openpty()
        tty.setraw(self._other_end)
        self.path, self._open = os.ttyname(self._other_end), True
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._thread.join()
        os.close(self._end)
        os.close(self._other_end)

    def _serve(self):
        pending = b""
        while self._open:
            if select.select([self._end], [], [], 0.05)[0]:
                *lines, pending = (pending + os.read(self._end, 4096)).split(b"\n")
                for line in lines:
                    _, axis, number, *words = line.decode().split(":")[0].split()
                    data = self._answer(" ".join(words))
                    flag = "--" if self.homed else "WR"
                    reply = (
                        f"RJ IDLE {flag} BADCOMMAND" if data is None else f"OK IDLE {flag} {data}"
                    )
                    os.write(self._end, f"@01 {axis} {number} {reply}\r\n".encode())

    def _answer(self, command):
        if command.startswith("move abs "):
            self.moves_m.append(int(command.split()[-1]) * STEP_UM / 1e6)
            self._on_move(self.moves_m[-1])
            return 0
        self.homed |= command == "home"
        return {
            "": 0,
            "home": 0,
            "warnings": "00" if self.homed else "01 WR",
            "get limit.min": 0,
            "get limit.max": LIMIT_STEPS,
            "get deviceid": 50000,
            "get system.serial": 1,
            "get system.axiscount": 1,
            "get version": "7.38",
            "get version.build": 1,
            "get resolution": 64,
        }.get(command)


class ZividNode:
    """As zivid-ros: `capture` publishes an organised cloud in metres, if it has a reader."""

    def __init__(self, outside, bench):
        self.outside, self._bench, self.captures, self.fail_at = outside, bench, 0, None
        self.shown = bench.capture()
        self._clouds = outside.node.create_publisher(PointCloud2, "/points/xyzrgba", 10)
        outside.node.create_service(Trigger, "/capture", self._capture)
        outside.advertise()

    def move_to(self, position_m):
        self._bench.move_to(position_m)
        self.shown = self._bench.capture()

    def serve(self, process):
        """Stream the scope's frames, and answer captures, until the process ends."""
        self.outside.until(
            lambda: process.poll() is not None,
            each=lambda: self.outside.send(self.shown[0]),
            every_s=0.05,
        )

    def _capture(self, _, response):
        self.captures += 1
        if self.captures == self.fail_at:
            return Trigger.Response(success=False, message="camera disconnected")
        cloud, width = self.shown[1], 500
        rows = np.zeros(width * width, [("xyz", "f4", 3), ("bgra", "u1", 4)])
        rows["xyz"] = np.nan
        rows["xyz"][: len(cloud.points_m)] = cloud.points_m
        rows["bgra"][: len(cloud.points_m), :3] = cloud.colors[:, ::-1]
        fields = [
            PointField(name=name, offset=4 * n, datatype=PointField.FLOAT32, count=1)
            for n, name in enumerate(("x", "y", "z", "rgba"))
        ]
        message = PointCloud2(height=width, width=width, fields=fields, point_step=16)
        message.row_step, message.data = 16 * width, array.array("B", rows.tobytes())
        if self._clouds.get_subscription_count():
            self._clouds.publish(message)
        response.success = True
        return response


@contextmanager
def running_bench(bench):
    with client() as outside, ZaberPort((zivid := ZividNode(outside, bench)).move_to) as port:
        yield zivid, port
