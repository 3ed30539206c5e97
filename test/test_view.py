"""The Rerun view, on a real viewer with no window."""

import json

import cv2
import psutil
import pytest
from helpers import ssle
from ros_client import Run, client

pytest.importorskip("rerun_cli")


@pytest.fixture(autouse=True)
def no_display(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)


def colored_share(file):
    """Of the picture's top left, where the points are."""
    if not file.exists() or (picture := cv2.imread(str(file))) is None:
        return 0
    part = cv2.cvtColor(picture[60 : len(picture) // 2, : picture.shape[1] // 2], cv2.COLOR_BGR2HSV)
    return ((part[..., 1] > 150) & (part[..., 2] > 120)).mean()


@pytest.mark.usefixtures("own_network")
def test_the_viewer_shows_the_points_listens_on_loopback_and_reports_nothing(bag, tmp_path):
    picture = tmp_path / "view.png"
    settings = {"view": {"screenshot": str(picture)}, "camera": {"speed": 0.1}}
    content = {node: {"ros__parameters": values} for node, values in settings.items()}
    (tmp_path / "p.yaml").write_text(json.dumps(content))
    options = ("--rig", "reference", "--view", "--params", tmp_path / "p.yaml")
    with Run("run", "--source", bag, *options) as run, client() as ros:
        ros.until(lambda: colored_share(picture) > 0.01 or run.process.poll(), 90)
        if "needs Vulkan" in run.log():
            pytest.skip("there is no graphics driver")
        (viewer,) = (p for p in run.process.children(recursive=True) if p.name() == "rerun")
        listening = [c for c in viewer.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    _, alive = psutil.wait_procs([viewer], timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    (stored,) = tmp_path.rglob("analytics.json")
    assert json.loads(stored.read_text())["analytics_enabled"] is False


def test_with_no_display_it_says_so():
    assert "no display" in ssle("run", "--source", "topic", "--view", status=2).stderr
