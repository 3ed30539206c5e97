"""Which nodes run, and with what settings. `ssle run` and the launch files both start from this."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from ssle_common.errors import InputError
from ssle_common.frames import FrameSource
from ssle_common.names import RAW_IMAGE_TOPIC, absolute_topic
from ssle_common.rig import Optics, Rig, load_optics
from ssle_common.robot.links import held_part
from ssle_common.ros.parameters import Parameters, defaults, override
from ssle_common.sources import open_source
from ssle_ros.depth.carrier import load_depth_rig


@dataclass(frozen=True)
class Request:
    """As the options of `ssle run` and the arguments of the launch files have it."""

    source: str
    rig: str = ""
    topic: str = ""
    params: str = ""
    serial: str = ""
    handeye: str = ""
    backend: str = ""
    mount: str = ""
    reconstruct: bool = False
    arm: bool = False
    view: bool = False
    sim_time: bool = False
    """For a bag: the nodes follow its clock."""
    camera: Parameters = field(default_factory=dict)
    """Further defaults of the camera node."""


@dataclass(frozen=True)
class Plan:
    nodes: dict[str, Parameters]
    """The nodes to start, with all their parameters."""
    remappings: dict[str, str]
    optics: Optics | None
    on_arm: bool
    """Whether `/tf` will join the scope to an arm."""


def plan_graph(request: Request) -> Plan:
    """Checks every input first, so that a mistake costs one line and starts no process."""
    source = request.source
    rig = request.rig or ("reference" if source == "sim" else "")
    optics = load_optics(rig) if rig else None
    if has_depth := source == "sim" or isinstance(optics, Rig):
        load_depth_rig(rig)
    recording = _check_source(request)
    remapped = source == "topic" and request.topic
    remappings = {RAW_IMAGE_TOPIC: absolute_topic(request.topic)} if remapped else {}
    nodes = defaults()
    nodes["camera"] |= {"sim_moves": request.reconstruct, **request.camera}
    nodes["tracker"]["mount"] = request.mount or "head"
    for parameters in nodes.values():
        parameters["use_sim_time"] = request.sim_time and bool(recording and recording.bag)
    if request.params:
        override(nodes, Path(request.params))
    if held := _held(request, optics, recording):
        if request.mount not in ("", held):
            raise InputError(f"mount is {request.mount}, but the calibrated arm holds the {held}")
        nodes["tracker"]["mount"] = held

    for name, parameters in nodes.items():
        # Given a rig, the camera waits for the depth node before it plays.
        parameters["rig"] = rig if has_depth or name in ("tracker", "endovggt") else ""
    nodes["tracker"]["handeye"] = request.handeye
    nodes["camera"] |= {"source": source, "topic": request.topic, "arm": request.arm}
    nodes["camera"] |= {key: nodes["tracker"][key] for key in ("mount", "handeye")}
    nodes["camera"]["serial"] = request.serial or nodes["camera"]["serial"]
    nodes["depth"]["backend"] = request.backend or nodes["depth"]["backend"]
    nodes["endovggt"]["depth_model"] = nodes["depth"]["model"]
    nodes["view"]["base_frame"] = nodes["endovggt"]["base_frame"]
    wanted = {
        "camera": source != "topic",
        "depth": has_depth,
        "endovggt": request.reconstruct,
        "view": request.view,
    }
    if not has_depth:
        lacking = "projector in the rig file" if rig else "rig file"
        rest = "" if request.reconstruct else "; only tracking runs"
        print(f"ssle: with no {lacking} there is no depth{rest}", file=sys.stderr)
    return Plan(
        {name: parameters for name, parameters in nodes.items() if wanted.get(name, True)},
        remappings,
        optics,
        on_arm=bool(held) or (request.arm and source == "sim"),
    )


def _held(request: Request, optics: Optics | None, recording: FrameSource | None) -> str | None:
    """What the arm holds, where a calibration or a recorded arm says so."""
    if not (request.handeye or request.arm):
        return None
    # SciPy loads slowly.
    from ssle_common.bags.robot_log import RobotLog
    from ssle_common.robot.handeye_file import load_mount

    lens = optics.lens if optics else None
    mount = load_mount(request.handeye, lens) if request.handeye else None
    bag = recording.bag if recording and request.arm else None
    recorded = RobotLog.for_mount(bag, mount).held if bag else None
    return held_part(mount) if mount else recorded


def _check_source(request: Request) -> FrameSource | None:
    """The recording, if the source is one."""
    source = request.source
    if request.topic and source in ("sim", "flir"):
        what = "simulator" if source == "sim" else "camera"
        raise InputError(f"a topic was given, but the source is the {what}: use --source topic")
    if request.serial and source != "flir":
        raise InputError(
            "a serial number was given, but the source is no camera: use --source flir"
        )
    if request.arm and source in ("flir", "topic"):
        raise InputError("only the simulator and bags play an arm; a real one has its own driver")
    if source in ("flir", "sim", "topic"):
        return None
    _load_any(recording := open_source(source, request.topic))
    if recording.notice:
        print(recording.notice, file=sys.stderr)
    if request.arm and not recording.bag and not request.sim_time:
        print(f"ssle: {source}: only a bag holds an arm, so none is played", file=sys.stderr)
    return recording


def _load_any(source: FrameSource) -> None:
    """Raise the first frame's error if no frame at all is readable."""
    first_error = InputError(f"{source.path}: it has no frames")
    for index, frame in enumerate(source.frames()):
        try:
            frame.load()
            return
        except InputError as error:
            first_error = first_error if index else error
    raise first_error
