"""When the next request may leave."""

import math
import threading
import time


class Pacer:
    def __init__(self, requests_per_minute: float | None) -> None:
        self._interval_s = 60 / requests_per_minute if requests_per_minute else 0.0
        self._not_before_s = -math.inf
        self._queue = threading.Lock()  # held while waiting, so `hold_off` needs a lock of its own
        self._update = threading.Lock()

    def wait_for_turn(self) -> None:
        with self._queue:
            while (wait_s := self._not_before_s - time.monotonic()) > 0:
                time.sleep(wait_s)
            self.hold_off(self._interval_s)

    def hold_off(self, duration_s: float) -> None:
        """Delays every thread, including those that are already waiting."""
        with self._update:
            self._not_before_s = max(self._not_before_s, time.monotonic() + duration_s)
