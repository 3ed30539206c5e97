"""Starting the nodes' processes, watching them, and stopping them all."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from typing import Self

from ssle_cli.graph.plan import Plan
from ssle_common.environment import end_with_parent
from ssle_common.errors import WorkError
from ssle_common.interrupts import caught
from ssle_common.names import full_topic
from ssle_common.rig import load_optics

JOINABLE = ("depth", "tracker", "camera")
"""In the order of their start. The other nodes change their process's priority or environment."""
MAX_RESTARTS, RESTART_WINDOW_S = 30, 60.0
GRACE_S = 1.2
"""How long nodes get to stop before they are killed."""


class Restarts:
    """For nodes that a signal has ended. One that has named an error would only name it again."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._times_s = plan, deque([-math.inf], maxlen=MAX_RESTARTS)

    def note(self, name: str, status: int) -> None:
        """Raises `WorkError` unless the node is to start again."""
        how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
        stopped, now_s = f"the {name} node stopped {how}", time.monotonic()
        if status > 0 or self._times_s[0] > now_s - RESTART_WINDOW_S:
            raise WorkError(stopped)
        # The other nodes still hold the earlier one, and the two together would give wrong depth.
        rig = str(self._plan.nodes["tracker"]["rig"])
        if rig and load_optics(rig) != self._plan.optics:
            raise WorkError(f"{stopped}, and {rig} has changed since the start: start all again")
        self._times_s.append(now_s)
        print(f"ssle: {stopped}, and starts again", file=sys.stderr)


class Graph:
    """A context in which the nodes run, and Ctrl-C only sets `interrupted`."""

    def __init__(self, plan: Plan, one_process: bool = False) -> None:
        self._plan = plan
        joined = [name for name in JOINABLE if one_process and name in plan.nodes]
        self._groups = [name for name in plan.nodes if name not in joined]
        self._groups += ["+".join(joined)] if joined else []
        self._restarts = Restarts(plan)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._stops = self._exits.enter_context(
            caught(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        )
        # Only a file can give each node of a process its own parameters. This one has no name.
        self._parameters = self._exits.enter_context(tempfile.TemporaryFile(buffering=0))
        self._parameters.write(_parameter_file(self._plan))
        for group in self._groups:
            self._start(group)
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
        self._exits.close()

    @property
    def interrupted(self) -> bool:
        return bool(self._stops)

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes.values()]

    def running(self) -> bool:
        """False once interrupted. Restarts a node that was killed, and raises if one has failed."""
        for name, process in self._processes.items():
            status = process.poll()
            if status is None or self.interrupted:
                continue
            if status == 2:  # The node has named the bad input.
                sys.exit(status)
            self._restarts.note(name, status)
            self._start(name)
        return not self.interrupted

    def _start(self, name: str) -> None:
        arguments = ["--ros-args", "--params-file", f"/proc/self/fd/{self._parameters.fileno()}"]
        for old, new in self._plan.remappings.items():
            arguments += ["-r", f"{old}:={new}"]
        self._processes[name] = subprocess.Popen(
            [sys.executable, "-Pm", "ssle_cli.main", *name.split("+"), *arguments],
            pass_fds=[self._parameters.fileno()],
            # A terminal's Ctrl-C must not reach a node whose Python is still starting.
            start_new_session=True,
            preexec_fn=end_with_parent,
        )


def run_graph(plan: Plan, one_process: bool) -> None:
    with Graph(plan, one_process) as graph:
        while graph.running():
            time.sleep(0.05)


def _parameter_file(plan: Plan) -> bytes:
    # JSON is YAML whose strings are always quoted, so that any path stays a string.
    sections = {full_topic(name): {"ros__parameters": given} for name, given in plan.nodes.items()}
    return os.fsencode(json.dumps(sections, ensure_ascii=False))
