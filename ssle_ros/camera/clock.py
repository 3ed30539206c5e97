"""From a camera's own clock to the host's."""

from collections import deque

WINDOW_NS = 2 * 10**9
"""A clock that drifts by 100 µs a second is followed within 0.2 ms."""


class CameraClock:
    """A frame can only arrive late, so the promptest of the recent ones gives the offset."""

    def __init__(self) -> None:
        self._lags: deque[tuple[int, int]] = deque()
        """Arrival and its lag behind the camera's clock, for each that may yet be promptest."""
        self._camera_ns = 0

    def host_ns(self, camera_ns: int, arrival_ns: int) -> int:
        """When the frame would have begun to arrive, had nothing held it up."""
        lags, lag_ns = self._lags, arrival_ns - camera_ns
        if camera_ns <= self._camera_ns:  # Its clock was reset, or it has none.
            lags.clear()
        self._camera_ns = camera_ns
        while lags and lags[-1][1] >= lag_ns:
            lags.pop()
        lags.append((arrival_ns, lag_ns))
        while lags[0][0] < arrival_ns - WINDOW_NS:
            lags.popleft()
        return camera_ns + lags[0][1]
