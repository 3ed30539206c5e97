import math
import os
from pathlib import Path

import psutil
import pytest
import torch
from helpers import ssle
from hypothesis import settings
from rides import write_ride
from sweeps import sweep_frames

from endovggt_ros.model.predictor import Predictor
from ssle_common.environment import prepare_process
from ssle_common.errors import WorkError
from ssle_common.rig import load_rig
from ssle_ros.camera import genicam
from ssle_ros.depth.backends.backend import BACKENDS, ON_GPU
from ssle_ros.pipeline import Pipeline
from ssle_ros.sim.dataset import write_set
from ssle_ros.sim.scope import SimulatedScope

WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
prepare_process()
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(40 + 2 * (os.getppid() % 30) + WORKER)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def rig():
    return load_rig("reference")


@pytest.fixture
def pipeline(rig):
    return Pipeline(rig)


@pytest.fixture(scope="session")
def turning(rig):
    """Four frames of one scene: three a small turn apart, then a jump."""
    scope = SimulatedScope(rig, seed=11)
    return [scope.frame(math.radians(degrees)) for degrees in (0, 3, 6, 140)]


@pytest.fixture(scope="session")
def image_set(rig, turning, tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    write_set(folder, rig, turning, None)
    return folder


@pytest.fixture(scope="session")
def bag(rig, turning, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags") / "Prüfung #1: a bag"
    write_set(folder, rig, turning, "mcap")
    return folder


@pytest.fixture(scope="session")
def collected(tmp_path_factory):
    """Four phantoms at two stage positions each."""
    folder = tmp_path_factory.mktemp("collected")
    ssle("collect", "simulate", "-o", folder, "--pairs", 8, "--count", 2, "--seed", 2)
    return folder


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("SSLE_TEST_DATA"):
        pytest.skip("SSLE_TEST_DATA does not name the outside test data")
    root = Path(os.environ["SSLE_TEST_DATA"])
    return root / "data" if (root / "data").is_dir() else root


@pytest.fixture(scope="session")
def arm_bag(rig, tmp_path_factory):
    """Tissue, from a UR5 that holds the head of a turning scope. The frames are 0.25 s apart."""
    return write_ride(tmp_path_factory.mktemp("arm"), rig, "head", 8, loop=40, seed=11)


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The name of each that this machine can run."""
    if request.param in ON_GPU and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if request.param.startswith("tensorrt"):
        pytest.importorskip("tensorrt")
    return request.param


@pytest.fixture(scope="session")
def aravis():
    try:
        return genicam.aravis()
    except WorkError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def own_network():
    """Looking for cameras must not find a real one."""
    if [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        pytest.skip("the tests have no network namespace of their own")


@pytest.fixture(scope="session")
def predictor():
    try:
        return Predictor()
    except WorkError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def stripe_sweep(rig, tmp_path_factory):
    """Six views of one scene, with the scope turning on its head."""
    folder = tmp_path_factory.mktemp("stripes")
    write_set(folder, rig, sweep_frames(rig, 502, 6, turn_deg=4), None)
    return folder


@pytest.fixture(scope="session")
def white_sweep(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("white")
    write_set(folder, rig, sweep_frames(rig, 506, 5, white=True), None)
    return folder
