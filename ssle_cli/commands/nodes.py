"""`ssle demo` and `ssle run`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ssle_cli.commands import options
from ssle_cli.commands.options import HandEye, Output, RigName, Serial, View
from ssle_common.extras import need


def demo(
    output: Output = Path("out/demo"),
    seconds: Annotated[float, Option(min=1, max=600, help="How long to measure.")] = 5.0,
    seed: Annotated[int | None, Option(min=0, max=2**31 - 1, help="Picks another scene.")] = None,
    view: View = False,
) -> None:
    """Run the nodes on the simulated scope; report rate, latency and error."""
    need("ros", "sim", *["view"] * view)
    from ssle_cli.demo.run import run_demo

    run_demo(output, seconds, seed, view)


def run(
    source: Annotated[
        str, Option(metavar="flir|sim|topic|INPUT", help="'topic' starts no camera node.")
    ] = "sim",
    rig: RigName = None,
    topic: Annotated[
        str | None, Option(help="The image topic, of a bag or for '--source topic'.")
    ] = None,
    params: Annotated[
        Path | None, Option(metavar="FILE", help="ROS parameters, on top of the defaults.")
    ] = None,
    reconstruct: Annotated[
        bool, Option("--reconstruct", help="Fuse the frames into one cloud.")
    ] = False,
    serial: Serial = "",
    handeye: HandEye = None,
    arm: Annotated[
        bool, Option("--arm", help="Also publish the arm: a simulated UR5, or a bag's.")
    ] = False,
    view: View = False,
    backend: options.BackendName = None,
    one_process: Annotated[
        bool, Option("--one-process", help="For the camera, tracker and depth nodes.")
    ] = False,
) -> None:
    """Run the nodes until interrupted."""
    need("ros", *["sim"] * (source == "sim"), *["view"] * view)
    from ssle_cli.graph.plan import Request, plan_graph
    from ssle_cli.graph.processes import run_graph

    names = (rig or "", topic or "", str(params or ""), serial, handeye or "")
    request = Request(source, *names, backend or "", reconstruct=reconstruct, arm=arm, view=view)
    run_graph(plan_graph(request), one_process)
