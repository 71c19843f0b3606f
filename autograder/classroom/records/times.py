"""Dates as people type them. The gradebook keeps UTC, with no zone attached."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser, tz
from nbgrader.utils import parse_utc

from autograder.course import CourseError

EXAMPLE = "2026-10-05 23:59"
_YEAR_FIRST = re.compile(r"\d{4}[-/.]")
_SIGNED_UTC = re.compile(r"(?:UTC|GMT)(?=[+-])")  # dateutil gives "UTC+2" the opposite sign
_REGION = re.compile(r"\s+([A-Za-z]+/[A-Za-z_/-]+)$")
LENGTH = re.compile(r"\+?\s*(\d{1,4}(?:[.,]\d{1,2})?)\s*(w|d|h|min)(?:eeks?|ays?|ours?|rs?|utes?|s)?", re.IGNORECASE)
_UNITS = {"w": "weeks", "d": "days", "h": "hours", "min": "minutes"}


def find_zone(name: str) -> ZoneInfo:
    try:
        if "/" in name or name.upper() == "UTC":  # "EST" would be a zone with no summer time
            return ZoneInfo(name if "/" in name else "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    raise CourseError(f"{name!r} is not a time zone. Name a region, such as America/New_York or Europe/Berlin.")


def read_time(text: str, zone: str | None, *, deadline: bool) -> datetime:
    """Parse a date and time, and return it in UTC.

    A deadline may be a bare date, which means its last minute. `zone` is for a text that names none.
    """
    plain = _SIGNED_UTC.sub(" ", text.strip())
    if region := _REGION.search(plain):
        plain, zone = plain[: region.start()], region[1]
    local = find_zone(zone) if zone else None
    named: list[str] = []

    def offset_of(name: str | None, offset: int | None) -> tzinfo | None:
        named.extend([name] if name and offset is None else [])
        return None if offset is None else timezone(timedelta(seconds=offset))

    def parse(default: datetime, day_first: bool = False) -> datetime:
        return parser.parse(plain, default=default, dayfirst=day_first, tzinfos=offset_of)

    try:
        moment, other = parse(datetime(2000, 1, 1)), parse(datetime(2004, 3, 3, 23))
        swapped = moment if _YEAR_FIRST.match(plain) else parse(datetime(2000, 1, 1), day_first=True)
    except (ValueError, OverflowError):
        raise CourseError(f"{text!r} is not a date. Write it like {EXAMPLE}.") from None
    if moment.date() != other.date() or not re.search(r"20\d\d", plain) or not 2000 <= moment.year < 2100:
        raise CourseError(f"{text!r} needs a day, a month and a four-digit year, like {EXAMPLE}.")
    if swapped != moment:
        raise CourseError(f"{text!r} could be {moment:%d %B} or {swapped:%d %B}. Write it like {EXAMPLE}.")
    if moment.hour != other.hour:
        if not deadline:
            raise CourseError(f"{text!r} has no time of day. Write it like {EXAMPLE}.")
        moment = moment.replace(hour=23, minute=59)
    if moment.tzinfo is None:
        moment = _in_zone(moment, text, local, named[0] if named else None, deadline)
    return moment.astimezone(UTC)


def _in_zone(moment: datetime, text: str, zone: ZoneInfo | None, name: str | None, deadline: bool) -> datetime:
    if zone is None:
        raise CourseError(f"Which time zone is {text!r} in? Add one, such as --zone America/New_York.")
    readings = [moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    if not tz.datetime_exists(readings[0]):
        raise CourseError(f"{text!r} does not exist in {zone}: the clocks go forward then.")
    if name:
        matching = [reading for reading in readings if reading.tzname() == name]
        if not matching:
            raise CourseError(f"{text!r}: {zone} is on {readings[0].tzname()} then. Drop {name}, or give an offset.")
        return matching[0]
    if deadline and readings[0].utcoffset() != readings[1].utcoffset():
        raise CourseError(f"{text!r} comes twice in {zone}. Add its offset: {readings[0]:%z} or {readings[1]:%z}.")
    return readings[0]  # of a submission in the hour that comes twice, the earlier


def read_extension(text: str, due: datetime, zone: str | None) -> datetime:
    """Return the deadline that a date or a length gives. Days and weeks keep the time of day when the clocks change."""
    length = LENGTH.fullmatch(text.strip())
    if length is None:
        if re.fullmatch(r"[\d.,]{1,4} *[A-Za-z]*", text.strip()):
            raise CourseError(f"{text!r} needs a unit of weeks, days, hours or minutes, such as '2 days'.")
        return read_time(text, zone, deadline=True)
    unit = _UNITS[length[2].lower()]
    start = due.astimezone(find_zone(zone or "UTC")) if unit in ("weeks", "days") else due
    return (start + timedelta(**{unit: float(length[1].replace(",", "."))})).astimezone(UTC)


def read_nbgrader_time(text: str) -> datetime:
    """Read a time that nbgrader was given, as the gradebook holds it. With no zone it is UTC. Raises ValueError."""
    plain, _, last = text.strip().rpartition(" ")
    if "/" in last and (region := tz.gettz(last)):
        return for_gradebook(parser.parse(plain).replace(tzinfo=region))

    def zone_of(name: str | None, offset: int | None) -> tzinfo:
        if offset is not None or name is None:
            return timezone(timedelta(seconds=offset or 0))
        if zone := tz.gettz(name):
            return cast(tzinfo, zone)
        raise ValueError(f"{name} is not a known time zone. Give an offset, such as -0400.")

    moment = parser.parse(_SIGNED_UTC.sub(" ", text), tzinfos=zone_of)
    return for_gradebook(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def read_timestamp(text: str) -> datetime:
    """Read a timestamp.txt. One with a zone that is not known keeps the reading that stock nbgrader stored for it."""
    try:
        return read_nbgrader_time(text)
    except ValueError:
        return cast(datetime, parse_utc(text))


def from_gradebook(moment: datetime | None) -> datetime | None:
    return moment and moment.replace(tzinfo=UTC)


def for_gradebook(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def shown(moment: datetime, zone: str | None) -> str:
    return f"{moment.astimezone(find_zone(zone or 'UTC')):%a %Y-%m-%d %H:%M %Z}"
