"""Running the checks in turn, and printing the report."""

from collections.abc import Callable, Iterator

from ssle_cli.doctor import host, scope
from ssle_cli.doctor.finding import Finding
from ssle_cli.doctor.inputs import Inputs
from ssle_common.errors import InputError, WorkError
from ssle_common.frames import FrameSource
from ssle_common.rig import Optics, load_optics


def run_doctor(
    source: FrameSource | None, rig: str | None, serial: str, topic: str | None, base_frame: str
) -> None:
    """Raises `WorkError` at the end if a check has failed."""
    inputs = Inputs(base_frame)
    optics: Optics | None = None

    def check_rig() -> Iterator[Finding]:
        nonlocal optics
        loaded = load_optics(rig) if rig else None
        yield from scope.check_rig(rig, loaded)
        optics = loaded

    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "camera": lambda: inputs.check_camera(source, topic, serial),
        "USB": host.check_usb,
        "DDS": host.check_dds,
        "rig file": check_rig,
        "back end": lambda: scope.check_backend(optics),
        "image": lambda: scope.check_image(inputs.image, optics),
        "TF": inputs.check_tf,
    }
    failed = [name for name, check in checks.items() if not _report(name, check)]
    if failed:
        raise WorkError(f"to be fixed: {', '.join(failed)}")


def _report(name: str, check: Callable[[], Iterator[Finding]]) -> bool:
    try:
        findings = list(check())
    except (InputError, WorkError, OSError) as error:
        findings = [Finding("FAIL", str(error))]
    for finding in findings:
        print(f"{finding.verdict:5} {name:9} {finding.seen}", flush=True)
        if finding.fix:
            print(f"{'':5} {'fix':9} {finding.fix}")
    return all(finding.verdict != "FAIL" for finding in findings)
