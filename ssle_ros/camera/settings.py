"""What a user asks of the camera."""

from dataclasses import dataclass, replace

from ssle_common.errors import InputError

PIXEL_FORMATS = ("Mono8", "Mono12p", "Mono16")
FIRST_EXPOSURE_US = 5000.0
"""Until it has been metered."""


@dataclass(frozen=True)
class CameraSettings:
    rate_hz: float = 26.0
    exposure_us: float = 0.0
    """0 meters it inside the scope's boundary."""
    max_exposure_us: float = 15000.0
    """For the metering. Longer exposures smear the stripes of a moving scope."""
    gain_db: float = 0.0
    pixel_format: str = "Mono8"
    binning: int = 1
    roi_x: int = 0
    """The region is in unbinned pixels. A size of 0 reaches to the sensor's edge."""
    roi_y: int = 0
    roi_width: int = 0
    roi_height: int = 0

    def __post_init__(self) -> None:
        if self.pixel_format not in PIXEL_FORMATS:
            raise InputError(f"pixel_format must be one of {', '.join(PIXEL_FORMATS)}")
        for name, value in vars(self).items():
            least = 1 if name in ("rate_hz", "max_exposure_us", "binning") else 0
            if name != "pixel_format" and not least <= value < 1e8:
                raise InputError(f"{name} must be a number of {least} or more, not {value}")
        if self.exposure_us > self.period_us:
            raise InputError(
                f"exposure_us is {self.exposure_us:g}, but a frame at rate_hz {self.rate_hz:g} "
                f"lasts {self.period_us:.0f} microseconds"
            )

    @property
    def period_us(self) -> float:
        return 1e6 / self.rate_hz

    def same_stream(self, other: "CameraSettings") -> bool:
        """Whether they differ only in what a camera changes without stopping."""
        live = {"exposure_us": 0.0, "max_exposure_us": 1.0, "gain_db": 0.0}
        return replace(self, **live) == replace(other, **live)  # type: ignore[arg-type]
