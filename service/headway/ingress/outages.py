"""What a client is told of an error. An outage's cause names files, hosts and users."""

import logging
import time
from functools import lru_cache

from headway.model.errors import HeadwayError, Unavailable

REMINDER_S = 30

log = logging.getLogger(__name__)


def told(error: HeadwayError) -> str:
    if not isinstance(error, Unavailable):
        return str(error)
    _log_once(str(error), time.monotonic() // REMINDER_S)
    return "the log or the database is unavailable; the server's log has the cause"


@lru_cache(maxsize=64)
def _log_once(cause: str, period: float) -> None:
    log.warning("clients are being turned away: %s", cause)
