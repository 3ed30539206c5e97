"""Where torch runs."""

from ssle_common.errors import InputError


def torch_device(name: str) -> str:
    import torch  # Slow to load, and commands import this module for their help.

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.Generator(name)
    except RuntimeError as error:
        raise InputError(f"torch cannot use the device {name!r} here") from error
    return name
