"""The `ssle` command, put together from `commands`."""

import typer

from ssle_cli.commands import (
    bench,
    calibrate,
    collect,
    endovggt,
    frames,
    lens,
    mask,
    model,
    nodes,
    reconstruct,
    robot,
    simulate,
)

app = typer.Typer(
    help="Metric depth from a laparoscope with a passive stripe projector.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(nodes.demo)
app.command()(nodes.run)
app.command()(frames.track)
app.command()(frames.depth)
app.command()(calibrate.calibrate)
app.command()(simulate.simulate)
app.command()(reconstruct.reconstruct)
app.command()(robot.handeye)
app.command()(robot.doctor)
app.command()(model.train)
app.command()(model.export)
app.command()(model.evaluate)
app.command()(bench.bench)
app.add_typer(lens.app, name="lens")
app.add_typer(mask.app, name="mask")
app.add_typer(collect.app, name="collect")
app.add_typer(endovggt.app, name="endovggt")
