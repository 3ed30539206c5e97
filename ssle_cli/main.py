"""Entry points. They load nothing heavy until Ctrl-C is safe and the environment is set."""

import importlib
import itertools
import signal
import sys
from typing import NoReturn

NODES = {
    "camera": ("ssle_ros.camera_node", "CameraNode"),
    "tracker": ("ssle_calib_ros.tracker_node", "TrackerNode"),
    "depth": ("ssle_ros.depth_node", "DepthNode"),
    "endovggt": ("endovggt_ros.reconstruction_node", "ReconstructionNode"),
    "view": ("ssle_cli.graph.view_node", "ViewNode"),
}


def ssle() -> None:
    _prepare()
    # Like other filters, end quietly when the reader of our output has gone.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # A file's name may be in another encoding than the terminal's.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from ssle_cli.app import app
    from ssle_common.errors import InputError, WorkError, exit_status

    try:
        app(prog_name="ssle")
    except (InputError, WorkError) as error:
        sys.exit(exit_status(error))
    except OSError as error:
        sys.exit(exit_status(WorkError(error)))
    except MemoryError:
        sys.exit(exit_status(WorkError("the memory has run out")))


def ssle_node() -> NoReturn:
    """`ssle_node NODE... --ros-args ...`, for `ssle run` and launch files."""
    _prepare()
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    if not names or not NODES.keys() >= {*names}:
        print(f"usage: ssle_node {'|'.join(NODES)}... [--ros-args ...]", file=sys.stderr)
        sys.exit(2)
    from ssle_common.errors import WorkError, exit_status
    from ssle_common.extras import need

    try:
        need("ros", *{"view"}.intersection(names))
    except WorkError as error:
        sys.exit(exit_status(error))
    from ssle_common.ros.process import run_nodes

    classes = (NODES[name] for name in dict.fromkeys(names))
    run_nodes([getattr(importlib.import_module(module), name) for module, name in classes])


def _prepare() -> None:
    # A KeyboardInterrupt in the middle of an import prints a traceback. Dying at once loses
    # nothing: files are written atomically, and what starts ROS sets its own handlers.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from ssle_common.environment import prepare_process

    prepare_process()


if __name__ == "__main__":
    ssle_node()
