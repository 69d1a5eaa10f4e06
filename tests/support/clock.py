import time


class ManualClock:
    """Takes the place of a module's `time`, and stands still until a test calls `advance`."""

    def __init__(self):
        self._elapsed = 1000.0
        self._started = time.time()

    def monotonic(self):
        return self._elapsed

    def time(self):
        return self._started + self._elapsed - 1000

    def advance(self, seconds):
        self._elapsed += seconds
