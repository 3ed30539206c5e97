"""Which nodes run, and with what settings. `ssle run` and the launch files both start from this."""

import sys
from dataclasses import dataclass
from pathlib import Path

from ssle_common.errors import InputError
from ssle_common.frames import FrameSource
from ssle_common.names import NAMESPACE, RAW_IMAGE_TOPIC, absolute_topic
from ssle_common.resources import resource
from ssle_common.rig import Rig, load_optics
from ssle_common.sources import open_source
from ssle_common.yaml_files import read_yaml
from ssle_ros.depth.carrier import load_depth_rig

Parameters = dict[str, bool | int | float | str]


@dataclass(frozen=True)
class Plan:
    nodes: dict[str, Parameters]
    """The nodes to start, with all their parameters."""
    remappings: dict[str, str]


def plan_graph(
    source: str, rig: str = "", topic: str = "", params: str = "", reconstruct: bool = False
) -> Plan:
    """Checks every input first, so that a mistake costs one line and starts no process."""
    rig = rig or ("reference" if source == "sim" else "")
    has_depth = source == "sim" or (bool(rig) and isinstance(load_optics(rig), Rig))
    if has_depth:
        load_depth_rig(rig)
    _check_source(source, topic)
    remappings = {RAW_IMAGE_TOPIC: absolute_topic(topic)} if source == "topic" and topic else {}
    nodes = _read_parameters(resource("config/ssle.yaml"))
    nodes["camera"]["sim_moves"] = reconstruct
    if params:
        _override(nodes, Path(params))

    for name, parameters in nodes.items():
        # Given a rig, the camera waits for the depth node before it plays.
        parameters["rig"] = rig if has_depth or name in ("tracker", "endovggt") else ""
    nodes["camera"] |= {"source": source, "topic": topic}
    nodes["endovggt"]["depth_model"] = nodes["depth"]["model"]
    if not reconstruct:
        del nodes["endovggt"]
    if source == "topic":
        del nodes["camera"]
    if not has_depth:
        del nodes["depth"]
        lacking = "projector in the rig file" if rig else "rig file"
        rest = "" if reconstruct else "; only tracking runs"
        print(f"ssle: with no {lacking} there is no depth{rest}", file=sys.stderr)
    return Plan(nodes, remappings)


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
            if name in ("rig", "source", "topic"):
                raise InputError(f"{path}: give {name} on the command line, not in this file")
            if not owners:
                raise InputError(f"{path}: {name} is not a parameter of {section}")
            kind = type(owners[0][name])
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise InputError(f"{path}: {name} must be of type {kind.__name__}, not {value!r}")
            for values in owners:
                values[name] = value


def _check_source(source: str, topic: str) -> None:
    if source == "flir":
        raise InputError("there is no FLIR source: run the camera's driver, and use --source topic")
    if source == "sim" and topic:
        raise InputError("a topic was given, but the source is the simulator: use --source topic")
    if source not in ("sim", "topic"):
        _load_any(open_source(source, topic))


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
