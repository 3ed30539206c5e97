"""Where the shipped files are."""

from pathlib import Path

from ssle_common.errors import WorkError


def resource(relative: str) -> Path:
    """Find a shipped file, such as `config/ssle.yaml`, in a checkout or in an installation."""
    package = Path(__file__).resolve().parent
    for root in (package.parent, *(prefix / "share" / "ssle_ros" for prefix in package.parents)):
        if (root / relative).exists():
            return root / relative
    raise WorkError(f"{relative} is missing from this installation of ssle_ros")
