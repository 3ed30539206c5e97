"""Starting the nodes, each in its own process, watching them, and stopping them all."""

import json
import signal
import subprocess
import sys
import time
from typing import Self

from ssle_cli.plan import Plan
from ssle_common.environment import end_with_parent
from ssle_common.errors import WorkError

GRACE_S = 1.2
"""How long nodes get to stop before they are killed."""


class Graph:
    """A context in which the nodes run, and Ctrl-C only sets `interrupted`."""

    def __init__(self, plan: Plan) -> None:
        self.interrupted = False
        self._plan = plan
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._interrupt) for number in stops}
        for name in self._plan.nodes:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-Pm", "ssle_cli.main", name, *_ros_arguments(self._plan, name)],
                # A terminal's Ctrl-C must not reach a node whose Python is still starting.
                start_new_session=True,
                # If we are killed outright, the kernel stops the nodes.
                preexec_fn=end_with_parent,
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


def run_graph(plan: Plan) -> None:
    with Graph(plan) as graph:
        while graph.running():
            time.sleep(0.05)


def _ros_arguments(plan: Plan, node: str) -> list[str]:
    arguments = ["--ros-args"]
    for name, value in plan.nodes[node].items():
        # JSON is YAML whose strings are always quoted, so that any path stays a string.
        arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    for old, new in plan.remappings.items():
        arguments += ["-r", f"{old}:={new}"]
    return arguments
