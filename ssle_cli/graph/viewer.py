"""Rerun's viewer as a process: on loopback, with no usage reports, and in our layout."""

import os
import socket
import subprocess
import time
from importlib.resources import files
from pathlib import Path

import rerun as rr
import rerun.blueprint as layout

from ssle_common.environment import cache_folder, end_with_parent, has_display
from ssle_common.errors import InputError, WorkError
from ssle_common.files import make_folder

LOOPBACK = "127.0.0.1"
MEMORY_LIMIT = "2GiB"
START_S = 30.0


class Viewer:
    """With `screenshot` it opens no window and ends with us. A window stays until it is closed."""

    def __init__(self, screenshot: Path | None) -> None:
        if not (screenshot or has_display()):
            raise InputError(
                "there is no display for the viewer. For a picture instead, give --params a file "
                "with `view: {ros__parameters: {screenshot: view.png}}`"
            )
        self._screenshot = screenshot
        if screenshot:
            make_folder(screenshot.parent)
        program = str(files("rerun_cli") / "rerun")
        # Settings of its own let it run without reports, and leave the user's as they are.
        os.environ["XDG_CONFIG_HOME"] = str(cache_folder() / "viewer")
        subprocess.run([program, "analytics", "disable"], capture_output=True, check=False)
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        options = ["--bind", LOOPBACK, "--port", str(port), "--memory-limit", MEMORY_LIMIT]
        self._process = subprocess.Popen(
            [program, *options, "--hide-welcome-screen", *(["--headless"] if screenshot else [])],
            env=os.environ | {"RUST_LOG": "error"},
            preexec_fn=end_with_parent if screenshot else None,
        )
        self._await(port)
        self._url = f"rerun+http://{LOOPBACK}:{port}/relay"
        rr.init("ssle")
        rr.connect_grpc(self._url)
        rr.send_blueprint(_layout())

    @property
    def is_open(self) -> bool:
        return self._process.poll() is None

    def save_screenshot(self) -> None:
        if self._screenshot and self.is_open:
            rr.Viewer.connect(self._url).save_screenshot(str(self._screenshot.resolve()))

    def _await(self, port: int) -> None:
        deadline_s = time.monotonic() + START_S
        while self.is_open and time.monotonic() < deadline_s:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, port)) == 0:
                    return
            time.sleep(0.1)
        raise WorkError("Rerun's viewer does not start; it needs Vulkan or OpenGL")


def _layout() -> layout.Blueprint:
    clouds = layout.Vertical(
        layout.Spatial3DView(origin="live", name="Points"),
        layout.Spatial3DView(origin="fused", name="Fused cloud"),
    )
    pictures = layout.Vertical(
        layout.Spatial2DView(origin="rectified", name="Rectified image"),
        layout.Spatial2DView(origin="depth", name="Depth"),
        layout.TimeSeriesView(origin="nearest_mm", name="Nearest tissue, mm"),
    )
    whole = layout.Horizontal(clouds, pictures, column_shares=(2, 1))
    return layout.Blueprint(
        whole, layout.TimePanel(timeline="received", state="collapsed"), collapse_panels=True
    )
