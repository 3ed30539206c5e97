"""Each back end against the reference, and as much of the GPU ones as runs without a GPU."""

import ctypes
import shutil
import sys
import time
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import ssle
from torch.utils._python_dispatch import TorchDispatchMode

from ssle_common.errors import InputError, WorkError
from ssle_common.resources import resource
from ssle_ros.depth.backends import check, choice, engines
from ssle_ros.depth.backends.backend import (
    INT8,
    ON_GPU,
    REFERENCE,
    TENSORRT,
    TENSORRT_FP32,
)
from ssle_ros.depth.backends.choice import Chooser, has_gpu
from ssle_ros.depth.backends.onnx_runtime import OnnxRuntimeBackend
from ssle_ros.depth.backends.pytorch import TorchBackend
from ssle_ros.depth.backends.tensorrt import TensorRtBackend
from ssle_ros.depth.carrier import Carrier
from ssle_ros.pipeline import Pipeline
from ssle_ros.sim.rigs import random_rig
from ssle_ros.training.checkpoint import History, build_network
from ssle_ros.training.config import load_config
from ssle_ros.training.export import onnx_graph

MODEL = resource("models/depth.onnx")


@pytest.fixture(scope="module")
def carrier(rig):
    return Carrier(rig)


@pytest.fixture(scope="module")
def case(carrier):
    """The built-in frame, and the reference's result."""
    frame = check.built_in_frame(carrier)
    return frame, OnnxRuntimeBackend(MODEL, carrier, 1).run(frame)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx")


def on_gpu(monkeypatch, runs):
    """As if there were a GPU, whose TensorRT back ends answer like this."""

    def create(_model, _carrier, half, _say):
        name = TENSORRT if half else TENSORRT_FP32
        return SimpleNamespace(name=name, run=runs[name])

    monkeypatch.setattr(choice, "has_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("ssle_ros.depth.backends.tensorrt.TensorRtBackend", create)


def test_each_back_end_measures_the_simulated_scope(rig, turning, backend):
    pipeline = Pipeline(rig, backend=backend)
    results = [pipeline.measure(frame.image).depth for frame in turning]
    for frame, depth in zip(turning, results, strict=True):
        error_m = abs(depth.depth_m - frame.rectified_depth_m)
        assert np.nanmean(error_m) < 0.0003 and np.isfinite(error_m).mean() > 0.5
    assert pipeline.estimator.backend.name == backend


@pytest.mark.parametrize("seed", range(4))
def test_the_built_in_frame_has_depth_holes_and_a_near_part_on_any_rig(seed):
    carrier = Carrier(random_rig(np.random.default_rng(seed)))
    depth_m, _ = OnnxRuntimeBackend(MODEL, carrier, 1).run(check.built_in_frame(carrier))
    assert (depth_m > 0).mean() > 0.3 and (depth_m < 0).sum() > 100 and np.isnan(depth_m).any()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda d, s: (d * np.nan, s), "disputes"),
        (lambda d, s: (d + 0.0003, s), r"0\.30 mm off"),
        (lambda d, s: (np.where(np.arange(256) == 128, 2 * d, d), s), "mm off"),
        (lambda d, s: (np.where((d < 0) & (np.arange(256) % 2 == 0), np.nan, d), s), "too near"),
        (lambda d, s: (np.where(np.isnan(d), np.inf, d), s), "disputes"),
        (lambda d, s: (d, s / 2), "standard deviations"),
    ],
)
def test_a_back_end_that_differs_is_refused_by_name_and_passed_over_by_auto(
    carrier, case, monkeypatch, spoil, cause
):
    on_gpu(monkeypatch, {TENSORRT: lambda _: spoil(*case[1]), TENSORRT_FP32: lambda _: case[1]})
    chooser = Chooser(carrier, say=(said := []).append)
    with pytest.raises(WorkError, match=f"fails its check.*{cause}"):
        chooser.open(TENSORRT)
    assert chooser.open("auto").name == TENSORRT_FP32
    assert said[0].startswith(f"back end {TENSORRT_FP32}: ") and f"Not {TENSORRT}: fails" in said[0]


def test_auto_takes_the_cpu_if_that_is_faster(carrier, case, monkeypatch):
    on_gpu(monkeypatch, {TENSORRT: lambda _: time.sleep(0.2) or case[1]})
    assert Chooser(carrier).open("auto").name == REFERENCE


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
@pytest.mark.parametrize("name", ON_GPU)
def test_a_named_back_end_never_falls_back(carrier, name):
    with pytest.raises(WorkError, match=f"{name}: cannot run: no NVIDIA driver"):
        Chooser(carrier).open(name)
    with pytest.raises(InputError, match="must be auto, tensorrt"):
        Chooser(carrier).open(name.upper())


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_the_node_and_the_export_give_the_reason():
    node = ssle("run", "--source", "topic", "--rig", "reference", "--backend", "cuda", status=1)
    export = ssle("export", "shipped", "--engine", "--rig", "reference", status=1)
    assert "no NVIDIA driver" in node.stderr and "no NVIDIA driver" in export.stdout


def test_an_int8_file_of_another_model_is_refused(carrier, tmp_path):
    model = onnx.load(MODEL)
    model.doc_string = "trained again"
    onnx.save(model, tmp_path / "m.onnx")
    shutil.copy(MODEL.with_suffix(".int8.onnx"), tmp_path / "m.int8.onnx")
    with pytest.raises(WorkError, match="made from another model"):
        Chooser(carrier, tmp_path / "m.onnx").open(INT8)


def test_the_torch_back_end_agrees_and_gives_fresh_arrays(carrier, case):
    backend = TorchBackend(MODEL, carrier, "cpu")
    result = backend.run(case[0])
    backend.run(0 * case[0])
    difference = check.compare(result, case[1])
    assert not difference.problem and difference.mean_m < 1e-6


def test_the_torch_stage_never_reads_a_value_back_which_a_cuda_graph_forbids(carrier):
    backend, called = TorchBackend(MODEL, carrier, "cpu"), set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _types, arguments=(), options=None):
            called.add(operation.__name__.split(".")[0])
            return operation(*arguments, **options or {})

    with Watch():
        backend.run(np.zeros((512, 512), np.uint8))
    forbidden = {
        "_local_scalar_dense",
        "nonzero",
        "index",
        "masked_select",
        "bincount",
        "lift_fresh",
    }
    assert "convolution" in called and not called & forbidden


def test_fp16_stays_in_the_trunk_and_passes_the_check_in_true_half_precision(carrier, case):
    model = onnx.load_from_string(engines.engine_graph(MODEL, carrier.cells, half=True))
    onnx.checker.check_model(model, full_check=True)
    shaped = onnx.shape_inference.infer_shapes(model).graph
    halves = {
        v.name
        for v in shaped.value_info
        if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    }
    kinds = {node.op_type for node in shaped.node if halves & {*node.input, *node.output}}
    assert kinds == {"Cast", "Conv", "Relu", "Add", "MaxPool", "Resize", "ReduceMean"}

    # ONNX Runtime's CPU would compute those nodes in FP32, so each result is rounded here.
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if node.output[0] in halves:
            name, node.output[0] = node.output[0], f"{node.output[0]}.exact"
            nodes.append(onnx.helper.make_node("Concat", [node.output[0]], [name], axis=0))
    model.graph.CopyFrom(
        onnx.helper.make_graph(
            nodes, "", model.graph.input, model.graph.output, model.graph.initializer
        )
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    difference = check.compare(
        session.run(None, {"image": case[0], **vars(carrier.maps())}), case[1]
    )
    assert not difference.problem and 1e-8 < difference.mean_m < 1e-5


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_tensorrt_parses_and_builds_both_presets(rtx, carrier, tmp_path, preset):
    model = MODEL
    if preset == "paper":
        network = build_network(load_config(preset, {"sets": ["none"]}, {}).network)
        (model := tmp_path / "m.onnx").write_bytes(onnx_graph(network, History()))
    half, full = (
        len(engines.build_engine(rtx, engines.engine_graph(model, carrier.cells, half)))
        for half in (True, False)
    )
    assert 10**6 < half < full
    with pytest.raises(WorkError, match="cannot parse"):
        engines.build_engine(rtx, b"junk")


def test_an_engine_is_kept_for_its_model_precision_version_and_gpu_alone(rtx, carrier):
    graph, other = (engines.engine_graph(MODEL, carrier.cells, half) for half in (True, False))
    newer = SimpleNamespace(__name__=rtx.__name__, __version__="99")
    keys = [(rtx, graph, "A"), (rtx, other, "A"), (rtx, graph, "B"), (newer, graph, "A")]
    keys += [(rtx, engines.engine_graph(MODEL, carrier.cells + 8, True), "A")]
    path, *_ = paths = [engines.engine_path(*key) for key in keys]
    assert len({*paths}) == len(keys)

    def builds(deserialise=bytes):
        engines.load_engine(*keys[0], deserialise, (said := []).append)
        return bool(said)

    assert builds() and not builds() and [*path.parent.iterdir()] == [path]
    path.write_bytes(path.read_bytes()[:-1])
    assert builds() and not builds()
    answers = iter((None, "engine"))
    assert builds(lambda _: next(answers))


class Context:
    """Stands in for TensorRT's runtime, engine and context: ONNX Runtime on the bound addresses."""

    def __init__(self, graph):
        self._session, self._arrays = onnxruntime.InferenceSession(graph), {}
        self._tensors = {
            t.name: t for t in (*self._session.get_inputs(), *self._session.get_outputs())
        }
        self.num_io_tensors, self.get_tensor_name = len(self._tensors), [*self._tensors].__getitem__

    def create_execution_context(self):
        return self

    def set_tensor_address(self, name, address):
        tensor = self._tensors[name]
        kind = getattr(ctypes, f"c_{tensor.type[7:-1]}")
        self._arrays[name] = np.ctypeslib.as_array(
            ctypes.cast(address, ctypes.POINTER(kind)), tensor.shape
        )
        return True

    def execute_async_v3(self, _stream):
        inputs = {t.name: self._arrays[t.name] for t in self._session.get_inputs()}
        self._arrays["depth_m"][:], self._arrays["stddev_m"][:] = self._session.run(None, inputs)
        return True


def test_the_stand_in_has_no_call_that_the_real_bindings_lack(rtx):
    real = {*dir(rtx.ICudaEngine), *dir(rtx.IExecutionContext)}
    stand_in = Context(MODEL.read_bytes())
    assert {name for name in dir(stand_in) if not name.startswith("_")} <= real
    assert hasattr(rtx.Runtime, "deserialize_cuda_engine")


def test_any_error_of_a_gpu_library_only_rules_its_back_end_out(carrier, monkeypatch):
    on_gpu(monkeypatch, dict.fromkeys((TENSORRT, TENSORRT_FP32), lambda: None))  # A TypeError.
    assert Chooser(carrier).open("auto").name == REFERENCE


def test_the_tensorrt_back_end_binds_each_tensor_in_its_type_and_layout(carrier, case, monkeypatch):
    runtime = SimpleNamespace(deserialize_cuda_engine=Context)
    trt = type(sys)("tensorrt")
    vars(trt).update(__version__="10.3.0", Runtime=lambda _: runtime)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(engines, "logger", lambda _: None)
    monkeypatch.setattr(engines, "build_engine", lambda _, graph: graph)
    for name in ("get_device_name", "get_device_capability", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda _: SimpleNamespace(cuda_stream=0))
    backend = TensorRtBackend(MODEL, carrier, True, lambda _: None, "cpu")
    assert backend.name == TENSORRT and not check.compare(backend.run(case[0]), case[1]).problem
    trt.__version__ = "8.6.1"
    with pytest.raises(WorkError, match="10 or later"):
        TensorRtBackend(MODEL, carrier, True, lambda _: None, "cpu")
