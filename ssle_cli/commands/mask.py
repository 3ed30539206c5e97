"""The `ssle mask` commands."""

import json
import math
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from ssle_cli.commands.options import Json, LiveInput, OutputFile, Topic, metres, open_input
from ssle_common.errors import InputError

app = typer.Typer(help="Design the stripe mask, and measure its contrast.", no_args_is_help=True)


@app.command()
def design(
    baseline_mm: Annotated[float, Option(min=0.5, max=100, help="From lens to projector.")],
    range_mm: Annotated[tuple[float, float], Option(metavar="NEAR FAR", help="The working range.")],
    focal_mm: Annotated[
        float, Option(min=0.1, max=500, help="Of the projector's optics, from mask to tissue.")
    ],
    output: OutputFile,
    field_deg: Annotated[float, Option(min=10, max=140, help="The full angle to light.")] = 65,
) -> None:
    """Choose the stripe period, and write the mask as an SVG in millimetres."""
    from ssle_cli.progress import write_keeping
    from ssle_ros.projector.mask import design_mask

    if output.suffix.lower() != ".svg":
        raise InputError(f"{output}: the mask's name must end in .svg")
    range_m = metres(range_mm)
    if not range_m or math.isnan(baseline_mm + focal_mm + field_deg):
        raise InputError("the baseline, the focal length and the field must be numbers")
    mask = design_mask(baseline_mm / 1000, range_m, focal_mm / 1000, math.radians(field_deg))
    write_keeping(output, mask.svg())
    print(
        f"period     {1000 * mask.period_m:.4f} mm; mask.period {mask.period:.5f} in a rig file\n"
        f"aperture   {1000 * mask.diameter_m:.3f} mm, with {mask.stripes:.1f} stripes\n"
        "Mount it with the stripes square to the baseline."
    )


@app.command()
def contrast(input_path: LiveInput, topic: Topic = None, as_json: Json = False) -> None:
    """Measure the stripes' Michelson contrast on each frame. Needs no calibration."""
    from tqdm import tqdm

    from ssle_calib_ros.tracker import Tracker
    from ssle_cli.progress import readable_frames
    from ssle_ros.projector.contrast import Contrast, contrast_advice, measure_contrast

    for frame, image in readable_frames(open_input(input_path, topic, None, "", True)):
        found = measure_contrast(image, Tracker().track(image).boundary)
        if as_json:
            figures = asdict(found) if found else dict.fromkeys(Contrast.__annotations__)
            tqdm.write(json.dumps({"name": frame.name} | figures))
        else:
            words = (str(found or "no stripes show"), contrast_advice(found, image))
            tqdm.write(f"{frame.name}: {'; '.join(filter(None, words))}")
