"""The optional parts of an installation, as setup.py names them."""

from importlib.util import find_spec

from ssle_common.errors import WorkError

_SIM = ("torch", "matplotlib")
_TRAIN = (*_SIM, "onnx", "onnxscript", "safetensors", "tensorboard")
_RECONSTRUCT = ("torch", "safetensors", "huggingface_hub")
MODULES = {
    "ros": ("rclpy", "std_srvs"),
    "sim": _SIM,
    "train": _TRAIN,
    "hub": ("transformers",),
    "reconstruct": _RECONSTRUCT,
    "endovggt": (*_TRAIN, *_RECONSTRUCT, "torchmetrics"),
    "collect": ("pypcd4", "trimesh", "zaber_motion"),
    "view": ("rerun",),
}


def need(*extras: str) -> None:
    """Raises `WorkError`, which names at once all of these that are not installed."""
    missing = {e: name for e in extras for name in MODULES[e][::-1] if find_spec(name) is None}
    if missing:
        source = "source ROS, or " * ("ros" in missing)
        raise WorkError(
            f"this needs {' and '.join(dict.fromkeys(missing.values()))}: {source}install ssle_ros "
            f"again with extras, as in `pip install '.[{','.join(missing)}]'`"
        )
