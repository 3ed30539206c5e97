"""Building TensorRT engines, and keeping them. `trt` is the module of TensorRT 10 or 11."""

import hashlib
import json
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import onnx

from ssle_common.environment import cache_folder
from ssle_common.errors import InputError, Say, WorkError
from ssle_common.files import make_folder, write_file
from ssle_ros.depth.backends import graphs

WORKSPACE_BYTES = 2**30
_DIGEST_BYTES = 32


def engine_graph(model: Path, cells: int, half: bool) -> bytes:
    graph = graphs.with_cells(onnx.load(model), cells)
    return (graphs.with_half_trunk(graph) if half else graph).SerializeToString()


@cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first that it is given, for as long as the process lives."""
    return trt.Logger(trt.Logger.ERROR)


def build_engine(trt: Any, graph: bytes) -> bytes:
    builder = trt.Builder(logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(graph):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise WorkError(f"TensorRT {trt.__version__} cannot parse the model: {errors}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    config.clear_flag(trt.BuilderFlag.TF32)  # It would round the phase to 10 bits.
    if (engine := builder.build_serialized_network(network, config)) is None:
        raise WorkError(f"TensorRT {trt.__version__} cannot build the model")
    return bytes(engine)


def engine_path(trt: Any, graph: bytes, gpu: str) -> Path:
    """An engine runs only where it was built. The graph holds weights, sizes and precision."""
    maker = [trt.__name__, trt.__version__, gpu, platform.system(), platform.machine()]
    key = hashlib.sha256(json.dumps(maker).encode() + graph).hexdigest()
    return cache_folder() / "engines" / f"{key[:32]}.engine"


def load_engine(
    trt: Any,
    graph: bytes,
    gpu: str,
    deserialise: Callable[[bytes], Any],
    say: Say,
) -> Any:
    """From the cache. One that is missing, damaged or refused is built anew."""
    path = engine_path(trt, graph, gpu)
    with suppress(OSError):
        stored = path.read_bytes()
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if (
            digest == hashlib.sha256(content).digest()
            and (found := deserialise(content)) is not None
        ):
            return found
    say(f"building a TensorRT engine, which can take minutes: {path}")
    content = build_engine(trt, graph)
    if (engine := deserialise(content)) is None:
        raise WorkError(f"TensorRT {trt.__version__} cannot load its own engine on {gpu}")
    try:
        make_folder(path.parent)
        write_file(path, hashlib.sha256(content).digest() + content)
    except (InputError, WorkError) as error:
        say(f"the engine is not kept: {error}")
    return engine
