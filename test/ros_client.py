"""An outside ROS client, and `ssle run` as a real process."""

import array
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from helpers import SSLE
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from ssle_common.frames import stamp_of
from ssle_common.ros import records
from ssle_common.ros.messages import ros_type
from ssle_common.ros.process import start_ros


def to_ros(record):
    return deserialize_message(bytes(records.serialised(record)), ros_type(record.__msgtype__))


class Client:
    def __init__(self):
        self.node = rclpy.create_node("client")
        self.received = defaultdict(list)
        self._executor, self._publisher, self._second = SingleThreadedExecutor(), None, 1000
        self._executor.add_node(self.node)
        self.listen("/diagnostics", DiagnosticArray)

    def listen(self, topic, kind, qos=50):
        name = topic if topic.startswith("/") else f"/ssle/{topic}"
        self.node.create_subscription(kind, name, self.received[topic].append, qos)

    def until(self, condition, timeout_s=60, each=lambda: None, every_s=0.4):
        deadline_s, due_s = time.monotonic() + timeout_s, 0
        while not (result := condition()):
            assert time.monotonic() < deadline_s, "timed out"
            if time.monotonic() > due_s:
                each()
                due_s = time.monotonic() + every_s
            self._executor.spin_once(0.02)
        return result

    def advertise(self, topic="/ssle/camera/image_raw", reliability=ReliabilityPolicy.RELIABLE):
        self._publisher = self.node.create_publisher(
            Image, topic, QoSProfile(depth=5, reliability=reliability)
        )

    @property
    def next_stamp_ns(self):
        return (self._second + 1) * 10**9 + 123

    def rewind(self, seconds=500):
        """As a bag that loops."""
        self._second -= seconds

    def send(self, image, **fields):
        """Publish under a new stamp, and return it."""
        height, width = image.shape
        fields = {"encoding": "mono8", "height": height, "width": width, "step": width} | fields
        message = Image(data=array.array("B", image.tobytes()), **fields)
        message.header.stamp = to_ros(records.time(self.next_stamp_ns))
        self._second += 1
        self._publisher.publish(message)
        return stamp_of(message)

    def exchange(self, image, *topics):
        """Send a frame until each topic has answered the same one; return the answers."""
        stamps = []

        def answers():
            by_stamp = [{stamp_of(m): m for m in self.received[t]} for t in topics]
            common = set(stamps).intersection(*by_stamp)
            return common and [messages[min(common)] for messages in by_stamp]

        return self.until(answers, each=lambda: stamps.append(self.send(image)))

    def set(self, node, **values):
        """Set parameters at one stroke, and return the node's verdict."""
        name = f"/ssle/{node}/set_parameters_atomically"
        service = self.node.create_client(SetParametersAtomically, name)
        self.until(service.service_is_ready)
        parameters = [
            Parameter(key, value=value).to_parameter_msg() for key, value in values.items()
        ]
        answer = service.call_async(SetParametersAtomically.Request(parameters=parameters))
        self.until(answer.done)
        return answer.result().result

    def status(self, node, text, each=lambda: None):
        """Wait for a new diagnostic of the node that says this."""
        reports = self.received["/diagnostics"]
        reports.clear()

        def matching():
            statuses = (status for report in reports for status in report.status)
            return [s for s in statuses if s.name == f"/ssle/{node}" and text in s.message]

        return self.until(matching, each=each)[0]


def values_of(status):
    return {value.key: value.value for value in status.values}


@contextmanager
def client():
    start_ros([])
    outside = Client()
    try:
        yield outside
    finally:
        outside.node.destroy_node()
        rclpy.shutdown()


class Run:
    """`ssle ...` in its own process group, as a shell starts it."""

    def __init__(self, *arguments):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [*SSLE, *map(str, arguments)]
        self.process = psutil.Popen(
            command, stdout=self._log, stderr=subprocess.STDOUT, process_group=0
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(signal.SIGINT)
        self.process.wait(10)
        log = self.log()
        self._log.close()
        assert "Traceback" not in log, log

    def log(self):
        self._log.seek(0)
        return self._log.read()
