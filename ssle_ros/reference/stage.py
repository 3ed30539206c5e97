"""A Zaber linear stage: the first axis of the first device on a serial port."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from zaber_motion import DeviceDbFailedException, MotionLibException, Units
from zaber_motion.ascii import Connection

from ssle_common.errors import InputError, WorkError


@contextmanager
def open_stage(
    port: str, positions_m: Iterable[float], home: bool, step_m: float | None
) -> Iterator[Callable[[float], None]]:
    """Gives a call that moves there and waits. Nothing moves unless all positions are in reach.

    `step_m` is the device's own unit. Without it, Zaber's library asks its online database.
    """
    unit, unit_m = (Units.NATIVE, step_m) if step_m else (Units.LENGTH_METRES, 1.0)
    try:
        with Connection.open_serial_port(port, direct=True) as connection:
            axis = connection.detect_devices(identify_devices=not step_m)[0].get_axis(1)
            low_m, high_m = (
                axis.settings.get(f"limit.{end}", unit) * unit_m for end in ("min", "max")
            )
            if not all(low_m <= position_m <= high_m for position_m in positions_m):
                raise InputError(
                    f"{port}: the stage reaches from {1000 * low_m:g} to {1000 * high_m:g} mm"
                )
            if home:
                axis.home()
            elif not axis.is_homed():
                raise InputError(f"{port}: the stage is not homed; clear its path and give --home")

            def move_to(position_m: float) -> None:
                axis.move_absolute(round(position_m / step_m) if step_m else position_m, unit)

            yield move_to
    except DeviceDbFailedException as error:
        raise WorkError(
            f"{port}: Zaber's device database cannot be reached; give --step-um"
        ) from error
    except MotionLibException as error:
        raise WorkError(f"{port}: the stage failed: {error.message}") from error
