"""Reading a time zone's name as a JVM would."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])([01]?[0-9])(?::?([0-5][0-9]))?")


def parse_zone(name: str) -> tzinfo:
    """Takes a name such as Asia/Shanghai, or an offset such as GMT+8, which is east of UTC."""
    if offset := _OFFSET.fullmatch(name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(span if offset[1] == "+" else -span)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must be a time zone such as Asia/Shanghai, UTC or +08:00") from None
