"""`ssle calibrate`: gather shots from the input, fit, and write the results."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ssle_calib_ros.calibration.advice import missing_poses, remedy
from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.calibration.calibrate import calibrate_lens, first_fit
from ssle_calib_ros.calibration.camera_info import camera_info_yaml
from ssle_calib_ros.calibration.report import report_picture, summary
from ssle_calib_ros.calibration.shots import Collector, Shot
from ssle_cli.progress import say, with_progress, write_keeping
from ssle_common.errors import InputError, WorkError
from ssle_common.files import make_folder, unused_path, write_image
from ssle_common.frames import FrameSource
from ssle_common.rig import rig_yaml
from ssle_ros.depth.carrier import Carrier
from ssle_ros.projector.calibrate import calibrate_rig

MAX_SEARCHED_FRAMES = 400
"""Of a longer recording, only every so many frames are searched for the board."""
MAX_IMAGES = 1000


@dataclass(frozen=True)
class Job:
    boards: list[Board]
    """What the user's board could be."""
    output: Path
    model: str
    fixed: bool
    projector: bool | None
    """None: if the input has `X_stripes` images."""
    range_m: tuple[float, float] | None
    view_angle_deg: float

    def beside(self, ending: str) -> Path:
        return self.output.with_name(self.output.stem + ending)


def run_calibration(source: FrameSource, job: Job) -> None:
    """Nothing is written unless the whole calibration succeeds, but for a live topic's frames."""
    if job.output.suffix.lower() not in (".yaml", ".yml") or job.output.is_dir():
        raise InputError(f"{job.output}: the rig file's name must end in .yaml")
    shots, pairs = _gather(source, job)
    lens = calibrate_lens(shots, job.model, job.fixed, say)
    descriptor = replace(lens.optics.lens, view_angle_deg=job.view_angle_deg)
    lens = replace(lens, optics=replace(lens.optics, lens=descriptor))
    optics, lines = lens.optics, summary(lens)
    if pairs:
        try:
            result = calibrate_rig(lens, job.range_m, say)
        except WorkError as error:
            raise WorkError(f"{error}; or give --no-projector for the lens alone") from error
        try:
            optics = Carrier(result.rig).rig
        except InputError as error:
            raise InputError(f"--range-mm: {error}" if job.range_m else error) from error
        (near_m, far_m), position_m = optics.working_range_m, optics.projector.position_m
        lines += [
            f"projector        {result.pairs} pairs, residual {result.rms_periods:.4f} periods; "
            f"baseline {1000 * math.hypot(*position_m):.3f} mm, period {optics.mask.period:.5f}",
            f"depth            {1000 * near_m:.0f} to {1000 * far_m:.0f} mm, "
            f"± {1000 * result.depth_stddev_m:.2f} mm from this calibration",
        ]

    report, info = job.beside("_report.png"), job.beside("_camera_info.yaml")
    write_keeping(info, camera_info_yaml(descriptor, lens.solution.views[0]))
    write_image(report, report_picture(lens, lines))
    write_keeping(job.output, rig_yaml(optics))
    print("\n".join(lines))
    if missing := missing_poses(lens.solution, not job.fixed, pairs):
        say(f"for a better result, {remedy(missing)}")
    say(f"wrote {job.output}, {info.name} and {report.name}")


def _gather(source: FrameSource, job: Job) -> tuple[list[Shot], bool]:
    """The shots, and whether the projector is to be calibrated."""
    pairs = bool(job.projector or job.range_m)
    collector = Collector(
        job.boards, pairs if source.is_sequence else job.projector is not False, say
    )
    if source.is_live:
        _guide(source, collector, job, pairs)
    elif source.is_sequence:
        # Stripes go with the very frame before them, so none may be passed over.
        stride = 1 if pairs else 1 + (source.count or 0) // MAX_SEARCHED_FRAMES
        for frame in itertools.islice(with_progress(source), 0, None, stride):
            collector.add_next(frame, must_be_still=False)
    elif (source.count or 0) > MAX_IMAGES:
        raise InputError(f"{source.path}: over the limit of {MAX_IMAGES} images")
    else:
        collector.add_images(with_progress(source))
    if not collector.shots:
        raise WorkError(f"{source.path}: {_why_no_shots(source, collector)}")
    if pairs and not source.is_sequence and not collector.saw_stripes:
        raise InputError(f"{source.path}: the projector needs images named X_board and X_stripes")
    return collector.shots, pairs or collector.saw_stripes


def _why_no_shots(source: FrameSource, collector: Collector) -> str:
    if collector.saw_board:
        return "the board shows, but the scope's boundary does not: zoom out, and light the rim"
    board = collector.boards[0]
    words = f"no frame shows a whole board of {board.columns}x{board.rows} inner corners or dots"
    for frame in () if source.is_live else itertools.islice(source.frames(), 3):
        with suppress(InputError):
            inner = Board(board.columns - 1, board.rows - 1, board.square_m)
            if inner.detect(frame.load(), quick=True):
                return f"{words}; those are its squares: give --board {inner.columns}x{inner.rows}"
    return words


def _guide(source: FrameSource, collector: Collector, job: Job, pairs: bool) -> None:
    """Tell the user what to show next, until nothing is missing or they press Ctrl-C."""
    say("hold the board still in view. Ctrl-C calibrates with the poses taken so far")
    if pairs:
        say("at each pose, then switch from the lamp to the projector without moving anything")
    for frame in source.frames():
        if collector.add_next(frame, must_be_still=True):
            next_step = _next_step(collector.shots, job, pairs)
            say(f"poses: {len(collector.shots)}; {next_step or 'that is enough'}")
            if not next_step:
                break
    if collector.shots:
        make_folder(folder := unused_path(job.beside("_frames")))
        for shot in collector.shots:
            write_image(folder / f"{shot.name}_board.png", shot.image)
            if shot.stripes is not None:
                write_image(folder / f"{shot.name}_stripes.png", shot.stripes)
        say(f"{folder}: holds the frames, to calibrate from again")


def _next_step(shots: list[Shot], job: Job, pairs: bool) -> str:
    try:
        missing = missing_poses(first_fit(shots, job.fixed)[1], not job.fixed, pairs)
    except WorkError as error:
        return str(error)
    return remedy(missing) if missing else ""
