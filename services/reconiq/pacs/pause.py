"""How a worker waits out an outage of something that it needs, such as a scoring service."""

import threading
import time

from reconiq import logs

log = logs.get_logger(__name__)

# These times are our own choice.
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 10  # also the longest that scoring stays idle once the outage is over
_REMINDER_S = 600  # An outage that lasts is logged once in this time,
_NEW_REASON_S = 30  # or in this time if its reason has changed.


class OutagePause:
    """A pause that doubles with each series that meets an outage, and ends with the first that is scored.

    The whole worker pauses, because the other series would meet the same outage. So the work and the
    logs that an outage costs do not grow with the backlog.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pause_s = self._resume_at = self._logged_at = 0.0
        self._reason: str | None = None  # the one that was last logged

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._resume_at

    def extend(self, reason: str) -> None:
        with self._lock:
            moment = time.monotonic()
            self._pause_s = min(max(2 * self._pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
            self._resume_at = moment + self._pause_s
            quiet_s = _REMINDER_S if reason == self._reason else _NEW_REASON_S
            if self._reason is None or moment - self._logged_at >= quiet_s:
                self._reason, self._logged_at = reason, moment
                log.warning("outage", reason=reason)

    def end(self) -> None:
        with self._lock:
            if self._reason is not None:
                log.info("outage over")
            self._pause_s = self._resume_at = 0.0
            self._reason = None
