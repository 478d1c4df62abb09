"""XML Schema's dates, times and durations, for any year. The year 0 is 1 BCE."""

import re
from calendar import monthrange
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal

from graphattn.kg.literals import Literal
from graphattn.kg.vocabulary import XSD

DAY = 86_400
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097  # After which the calendar repeats.
_WIDEST_ZONE = 14 * 3600

_YEAR = r"(?P<year>-?[0-9]{4,18})"
_MONTH = rf"{_YEAR}-(?P<month>[0-9]{{2}})"
_DATE = rf"{_MONTH}-(?P<day>[0-9]{{2}})"
_TIME = r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
_FORMS = {
    kind: re.compile(rf"{form}(?P<zone>Z|[+-](?:0[0-9]|1[0-4]):?[0-5][0-9])?")
    for kind, form in {
        "date": _DATE,
        "dateTime": f"{_DATE}[T ]{_TIME}",
        "time": _TIME,
        "gYearMonth": _MONTH,
        "gYear": _YEAR,
    }.items()
}
MOMENT_TYPES = {XSD + kind: kind for kind in _FORMS} | {XSD + "dateTimeStamp": "dateTime"}
DURATION_TYPES = {XSD + kind for kind in ("duration", "dayTimeDuration", "yearMonthDuration")}
_COUNT = "([0-9]{1,18})"
_DURATION = re.compile(
    rf"(-?)P(?=.)(?:{_COUNT}Y)?(?:{_COUNT}M)?(?:{_COUNT}D)?"
    rf"(?:T(?=.)(?:{_COUNT}H)?(?:{_COUNT}M)?(?:([0-9]{{1,18}}(?:\.[0-9]+)?)S)?)?"
)

Seconds = int | Decimal


@dataclass(frozen=True, slots=True)
class Duration:
    months: int
    seconds: Seconds

    def literal(self) -> Literal:
        if self.months * self.seconds < 0:
            raise ValueError("a duration cannot add months and take away days")
        years, months = divmod(abs(self.months), 12)
        days, rest = divmod(Decimal(self.seconds).copy_abs(), DAY)
        calendar: dict[str, Seconds] = {"Y": years, "M": months, "D": days}
        clock: dict[str, Seconds] = {"H": rest // 3600, "M": rest // 60 % 60, "S": rest % 60}
        first, last = (
            "".join(f"{Decimal(count):f}{unit}" for unit, count in part.items() if count)
            for part in (calendar, clock)
        )
        sign = "-" if self.months < 0 or self.seconds < 0 else ""
        text = f"{sign}P{first}" + (f"T{last or '0S'}" if last or not first else "")
        return Literal(text, XSD + "duration")


@dataclass(frozen=True, slots=True)
class Moment:
    """The start of a year, a month or a day; an instant; or a time of day."""

    kind: str
    local: Seconds  # Since the year 0 began, on the local clock.
    zone: int | None  # Seconds ahead of UTC.

    @property
    def instant(self) -> Seconds:
        return self.local - (self.zone or 0)

    @property
    def days(self) -> int:
        return int(self.local.__floor__()) // DAY

    @property
    def clock(self) -> Seconds:
        return self.local - self.days * DAY

    def civil(self) -> tuple[int, int, int]:
        """The year, the month and the day."""
        cycles, days = divmod(self.days, _CYCLE_DAYS)
        day = date.fromordinal(days + _ORIGIN)
        return day.year + (cycles - 1) * _CYCLE_YEARS, day.month, day.day

    def plus(self, duration: Duration) -> "Moment":
        """Months come first, and a day past the end of its month becomes the last."""
        if self.kind == "time":
            moved = replace(self, local=self.local + duration.seconds)
            return replace(self, local=moved.clock)
        year, month, day = self.civil()
        year, month = divmod(year * 12 + month - 1 + duration.months, 12)
        day = min(day, monthrange(_CYCLE_YEARS + year % _CYCLE_YEARS, month + 1)[1])
        local = _days(year, month + 1, day) * DAY + self.clock + duration.seconds
        # The coarsest kind that can hold the result.
        needed = {"gYearMonth": duration.months % 12, "date": duration.seconds}
        needed["dateTime"] = duration.seconds % DAY
        kinds = [kind for kind, count in needed.items() if count or kind == self.kind]
        return Moment(kinds[-1] if kinds else self.kind, local, self.zone)

    def literal(self) -> Literal:
        year, month, day = self.civil()
        fraction = f"{Decimal(self.clock % 1):f}"[1:]
        whole = int(self.clock)
        time = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{fraction}"
        text = f"{'-' * (year < 0)}{abs(year):04}-{month:02}-{day:02}"
        forms = {"gYear": text[:-6], "gYearMonth": text[:-3], "date": text, "time": time}
        zone = "" if self.zone is None else "Z"
        if self.zone:
            zone = (
                f"{'+-'[self.zone < 0]}{abs(self.zone) // 3600:02}:{abs(self.zone) // 60 % 60:02}"
            )
        return Literal(forms.get(self.kind, f"{text}T{time}") + zone, XSD + self.kind)


_ORIGIN = date(_CYCLE_YEARS, 1, 1).toordinal()


def _days(year: int, month: int, day: int) -> int:
    cycles, year = divmod(year, _CYCLE_YEARS)
    return cycles * _CYCLE_DAYS + date(_CYCLE_YEARS + year, month, day).toordinal() - _ORIGIN


def parse_moment(text: str, kind: str) -> Moment | None:
    if not (match := _FORMS[kind].fullmatch(text.strip())):
        return None
    part = match.groupdict().get
    clock = int(part("hour") or 0) * 3600 + int(part("minute") or 0) * 60 + _exact(part("second"))
    try:
        days = _days(int(part("year") or 0), int(part("month") or 1), int(part("day") or 1))
    except ValueError:
        return None
    zone = None
    if written := part("zone"):
        zone = 0 if written == "Z" else int(written[1:3]) * 3600 + int(written[-2:]) * 60
        zone *= -1 if written[0] == "-" else 1
    if clock > DAY:
        return None
    return Moment(kind, clock % DAY if kind == "time" else days * DAY + clock, zone)


def parse_duration(text: str) -> Duration | None:
    if not (match := _DURATION.fullmatch(text.strip())):
        return None
    sign = -1 if match[1] else 1
    years, months, days, hours, minutes = (int(count or 0) for count in match.groups()[1:-1])
    seconds = days * DAY + hours * 3600 + minutes * 60 + _exact(match[7])
    return Duration(sign * (12 * years + months), sign * seconds)


def _exact(text: str | None) -> Seconds:
    return Decimal(text) if text and "." in text else int(text or 0)


def compare_moments(one: Moment, other: Moment) -> int | None:
    """A moment with no zone may lie 14 hours either way, so it has no order near a zoned one."""
    gap = one.instant - other.instant
    if (one.kind == "time") != (other.kind == "time"):
        return None
    if (one.zone is None) != (other.zone is None) and -_WIDEST_ZONE <= gap <= _WIDEST_ZONE:
        return None
    return (gap > 0) - (gap < 0)


# XML Schema orders two durations if they end in the same order from each of these months.
_STARTS = [
    Moment("dateTime", _days(year, month, 1) * DAY, 0)
    for year, month in ((1696, 9), (1697, 2), (1903, 3), (1903, 7))
]


def compare_durations(one: Duration, other: Duration) -> int | None:
    signs = {compare_moments(start.plus(one), start.plus(other)) for start in _STARTS}
    return signs.pop() if len(signs) == 1 else None
