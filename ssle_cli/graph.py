"""Starting the nodes, each in its own process, watching them, and stopping them all."""

import ctypes
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

from ssle_common.errors import InputError, WorkError
from ssle_common.frames import FrameSource
from ssle_common.names import RAW_IMAGE_TOPIC
from ssle_common.resources import resource
from ssle_common.rig import load_rig
from ssle_common.sources import open_source
from ssle_common.yaml_files import read_yaml
from ssle_ros.depth.carrier import Carrier

GRACE_S = 1.2
"""How long nodes get to stop before they are killed."""
_PR_SET_PDEATHSIG = 1


class Graph:
    """A context in which the nodes run, and Ctrl-C only sets `interrupted`."""

    def __init__(self, nodes: dict[str, list[str]], params: Path | None = None) -> None:
        """`nodes` maps each node's name to its further ROS arguments."""
        self.interrupted = False
        self._nodes = nodes
        self._params = [resource("config/ssle.yaml"), *([params] if params else [])]
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._interrupt) for number in stops}
        files = [word for path in self._params for word in ("--params-file", str(path))]
        prctl = ctypes.CDLL(None).prctl
        for name, arguments in self._nodes.items():
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-Pm", "ssle_cli.main", name, "--ros-args", *files, *arguments],
                # A terminal's Ctrl-C must not reach a node whose Python is still starting.
                start_new_session=True,
                # If we are killed outright, the kernel stops the nodes.
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
            )
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.terminate()
        deadline_s = time.monotonic() + GRACE_S
        for process in self._processes.values():
            try:
                process.wait(max(0, deadline_s - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def running(self) -> bool:
        """False once interrupted. Raises if a node has stopped."""
        for name, process in self._processes.items():
            status = process.poll()
            if status is None or self.interrupted:
                continue
            if status == 2:  # The node has named the bad input.
                sys.exit(status)
            how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
            raise WorkError(f"the {name} node stopped {how}")
        return not self.interrupted

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True


def parameters(node: str, **values: str | int) -> list[str]:
    """ROS arguments that set these parameters. JSON quoting keeps any path a YAML string."""
    pairs = (
        f"{node}:{key}:={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()
    )
    return [word for pair in pairs for word in ("-p", pair)]


def run_graph(source: str, rig: str | None, topic: str | None, params: Path | None) -> None:
    """Check the input, so that a mistake costs one line and no processes; then run."""
    rig = rig or ("reference" if source == "sim" else None)
    if rig:
        Carrier(load_rig(rig))
    if params:
        _check_params(params)
    _check_source(source, topic)

    nodes = {"tracker": parameters("tracker", rig=rig or "")}
    if rig:
        nodes["depth"] = parameters("depth", rig=rig)
    else:
        print("ssle: without --rig there is no depth; only tracking runs", file=sys.stderr)
    if source != "topic":
        nodes["camera"] = parameters("camera", source=source, topic=topic or "", rig=rig or "")
    elif topic:
        nodes["tracker"] += ["-r", f"{RAW_IMAGE_TOPIC}:={topic}"]
    with Graph(nodes, params) as graph:
        while graph.running():
            time.sleep(0.05)


def _check_source(source: str, topic: str | None) -> None:
    if source == "flir":
        raise InputError("there is no FLIR source: run the camera's driver, and use --source topic")
    if source == "topic":
        if topic and not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", topic, re.ASCII):
            raise InputError(f"{topic!r} is not a ROS topic name")
    elif source != "sim":
        _load_any(open_source(source, topic))


def _load_any(source: FrameSource) -> None:
    """Raise the first frame's error if no frame at all is readable."""
    first_error = InputError(f"{source.path}: it has no frames")
    for index, frame in enumerate(source.frames()):
        try:
            frame.load()
            return
        except InputError as error:
            first_error = first_error if index else error
    raise first_error


def _check_params(path: Path) -> None:
    """ROS ignores a misspelt node or parameter, so compare with the shipped file."""
    known, given = read_yaml(resource("config/ssle.yaml")), read_yaml(path)
    for node, section in given.items() if isinstance(given, dict) else [(None, None)]:
        values = section.get("ros__parameters") if isinstance(section, dict) else None
        if node not in known or not isinstance(values, dict) or not values or len(section) > 1:
            raise InputError(f"{path}: expected ros__parameters under {', '.join(known)}")
        for name in values.keys() - known[node]["ros__parameters"].keys() - {"use_sim_time"}:
            raise InputError(f"{path}: {name} is not a parameter that this file can set for {node}")
