"""Which nodes run, and with what settings. `ssle run` and the launch files both start from this."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from ssle_common.errors import InputError
from ssle_common.frames import FrameSource
from ssle_common.names import NAMESPACE, RAW_IMAGE_TOPIC, absolute_topic
from ssle_common.resources import resource
from ssle_common.rig import Optics, Rig, load_optics
from ssle_common.robot.links import held_part
from ssle_common.sources import open_source
from ssle_common.yaml_files import read_yaml
from ssle_ros.depth.carrier import load_depth_rig

Parameters = dict[str, bool | int | float | str]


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
    nodes = _read_parameters(resource("config/ssle.yaml"))
    nodes["camera"] |= {"sim_moves": request.reconstruct, **request.camera}
    nodes["tracker"]["mount"] = request.mount or "head"
    for parameters in nodes.values():
        parameters["use_sim_time"] = request.sim_time and bool(recording and recording.bag)
    if request.params:
        _override(nodes, Path(request.params))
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
        on_arm=bool(held) or (request.arm and source == "sim"),
    )


def _held(request: Request, optics: Optics | None, recording: FrameSource | None) -> str | None:
    """What the arm holds, where a calibration or a recorded arm says so."""
    if not (request.handeye or request.arm):
        return None
    # SciPy loads slowly.
    from ssle_common.bags.robot_log import RobotLog
    from ssle_common.robot.handeye_file import load_mount

    log = RobotLog(recording.bag) if request.arm and recording and recording.bag else None
    if not request.handeye:
        return log.held if log else None
    mount = load_mount(request.handeye, optics.lens if optics else None)
    if log:
        log.check(mount)
    return held_part(mount)


def _read_parameters(path: Path) -> dict[str, Parameters]:
    """A ROS parameter file, by node name without the namespace."""
    try:
        sections = read_yaml(path).items()
        return {
            name.removeprefix("/").removeprefix(f"{NAMESPACE[1:]}/"): {**section["ros__parameters"]}
            for name, section in sections
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: expected node names, each with ros__parameters under it"
        ) from error


def _override(nodes: dict[str, Parameters], path: Path) -> None:
    """Apply a user's file. ROS itself would silently ignore a misspelt node or parameter."""
    for section, given in sorted(_read_parameters(path).items()):
        targets = [values for node, values in nodes.items() if section in (node, "**")]
        if not targets:
            raise InputError(f"{path}: {section} is none of the nodes {', '.join(nodes)}")
        for name, value in given.items():
            owners = [values for values in targets if name in values]
            if name in ("rig", "source", "topic", "handeye", "arm"):
                raise InputError(f"{path}: give {name} on the command line, not in this file")
            if not owners:
                raise InputError(f"{path}: {name} is not a parameter of {section}")
            kind = type(owners[0][name])
            value = str(value) if name == "serial" and type(value) is int else value
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise InputError(f"{path}: {name} must be of type {kind.__name__}, not {value!r}")
            for values in owners:
                values[name] = value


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
