"""Dates as people write them: 2024-01-31, 31.01.2024, 1/31/24 3:05 PM, 31 Jan 2024, 2024年1月31日.

As with decimal marks, the order of day and month is chosen for the whole column: it is the one
under which more cells are real dates. Times with an offset are converted to UTC.
"""

import polars as pl

from plainlearn.tables.layout import Ambiguous, quoted
from plainlearn.tables.numerals import Reading, plain_signs

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
)
_MONTHS = {
    name[:length]: number
    for names in reversed(_MONTH_NAMES)
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, None)
}
_CLOCK = r"(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>\d{4}|\d\d?|\p{Latin}{3,10})(?:st|nd|rd|th)?(?<mark>\.? |[-/.年])"
    r"(?:(?<b>\d\d?|\p{Latin}{3,10})(?:st|nd|rd|th)?(?:[.,]? |[-/.月]))?(?<c>\d{4}|\d\d?)[日月]?"
    rf"(?:(?:t|,? +){_CLOCK} ?(?:z|utc|gmt)?(?:(?<east>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_PACKED = r"^(\d\d)([a-z]{3})(\d{4}):?"  # 31JAN2024, as SAS and Stata write
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ")


def read_dates(text: pl.Series, order: str | None) -> Reading:
    """Read a column of trimmed cells. ``order`` settles what the column itself leaves open."""
    if (values := _read_iso(text)) is not None:
        return Reading(values)
    distinct = text.drop_nulls().unique(maintain_order=True)
    plain = plain_signs(distinct).str.to_lowercase().str.replace(_PACKED, "${1}-${2}-${3} ")
    parts = plain.str.strip_chars().str.extract_groups(_DATE).struct.unnest()
    moments, spelling = _choose_order(distinct, parts, order)
    return Reading(
        _as_days_if_whole(text.replace_strict(distinct, moments, default=None)), spelling
    )


def _read_iso(text: pl.Series) -> pl.Series | None:
    first = text.drop_nulls().head(1)
    if not first.str.contains(r"^\d{4}-").all():
        return None
    for form in _ISO_FORMATS:
        if first.str.to_datetime(form, strict=False).count():
            values = text.str.to_datetime(form, time_unit="us", strict=False)
            if values.count() == text.count():
                return _as_days_if_whole(values.dt.replace_time_zone(None))
    return None


def _as_days_if_whole(moments: pl.Series) -> pl.Series:
    moments = moments.cast(pl.Datetime("us"))
    parts = moments.head(100), moments
    has_times = any((part.to_physical() % 86_400_000_000 != 0).any() for part in parts)
    return moments if has_times else moments.cast(pl.Date)


def _choose_order(text: pl.Series, parts: pl.DataFrame, order: str | None) -> tuple[pl.Series, str]:
    readings = {name: parts.select(_moment(name)).to_series() for name in ("dmy", "mdy", "ymd")}
    most = max(reading.count() for reading in readings.values())
    fitting = [name for name, reading in readings.items() if reading.count() == most]
    first = readings[fitting[0]]
    if all(first.equals(reading) for reading in readings.values()):
        return first, ""
    if order not in fitting:
        fitting = _customary(fitting, readings, set(parts["mark"].drop_nulls()))
        for rival in fitting[1:]:
            first, second = readings[fitting[0]], readings[rival]
            if (first != second).any():
                at = (first != second).arg_true()[0]
                raise Ambiguous(
                    f"{quoted(text[at])} in column {quoted(text.name)} could be "
                    f"{first[at]:%d %B %Y} or {second[at]:%d %B %Y}. Say which with "
                    f"--date-order {fitting[0]} or --date-order {rival}."
                )
        order = fitting[0]
        if len(fitting) > 1:  # 1/1/2024 alone says nothing about the order
            return readings[order], ""
    return readings[str(order)], str(order)


def _customary(orders: list[str], readings: dict[str, pl.Series], marks: set[str]) -> list[str]:
    """Of the orders that give real dates, those that people use with such marks and such days."""
    if "dmy" in orders and marks <= {".", ". "}:
        return ["dmy"]
    if len(orders) > 1 and marks != {"-"}:
        orders = [order for order in orders if order != "ymd"]
    for order in orders:  # the first of each month over years, not the first 12 days of Januaries
        days = readings[order].drop_nulls()
        if (days.dt.day() == 1).all() and days.dt.year().n_unique() > 1 and days.n_unique() > 3:
            return [order]
    return orders


def _moment(order: str) -> pl.Expr:
    """The date and time from a cell's three parts; ``order`` matters only if all are short."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    is_long_year = c.str.len_bytes() == 4
    year_first = (a.str.len_bytes() == 4) & a.str.contains(r"^\d")
    month_first = a.str.contains(r"^\D")
    if order == "ymd":
        year_first |= ~is_long_year & ~month_first & b.str.contains(r"^\d")
    if order == "mdy":
        month_first |= b.str.contains(r"^\d")

    no_day = b.is_null()  # 2024-03 or March 2024
    year = pl.when(year_first).then(a).otherwise(c)
    month = (
        pl.when(no_day & year_first)
        .then(c)
        .when(~year_first & (month_first | no_day))
        .then(a)
        .otherwise(b)
        .replace({name: str(number) for name, number in _MONTHS.items()})
    )
    day = pl.when(no_day).then(1).when(year_first).then(c).when(month_first).then(b).otherwise(a)
    century = pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year < "69").then(20)
    date = pl.format("{}{}-{}-{}", century.otherwise(19), year, month, day)

    is_dotted = pl.col("mark") == "."
    is_version = is_dotted & ~is_long_year & (a.str.len_bytes() + b.str.len_bytes() < 4)
    is_plausible = (
        pl.when(no_day)
        .then((year.str.len_bytes() == 4) & year.str.contains("^(19|20)") & ~is_dotted)
        .otherwise(year.str.contains(r"^(\d\d|(1[5-9]|[2-9]\d)\d\d)$") & ~is_version)
    )
    minutes_east = (60 * _number("hours") + _number("minutes")) * pl.col("east").replace_strict(
        {"-": -1}, default=1
    )
    seconds = _seconds_of_day() - 60 * minutes_east
    midnight = date.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    return pl.when(is_plausible).then(midnight + (seconds * 1e6).round().cast(pl.Duration("us")))


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _seconds_of_day() -> pl.Expr:
    half, hour = pl.col("half"), _number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    is_real = (_number("hour") < 24) & (_number("minute") < 60) & (_number("second") < 61)
    return pl.when(is_real).then(3600 * hour + 60 * _number("minute") + _number("second"))


def read_times(text: pl.Series) -> Reading:
    """Read times of day, such as 17:05 or 5:05:30 PM."""
    parts = plain_signs(text).str.to_lowercase().str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    nanoseconds = pl.when(pl.col("hour").is_not_null()).then((_seconds_of_day() * 1e9).round())
    times = parts.select(nanoseconds.cast(pl.Int64).cast(pl.Time, strict=False))
    return Reading(times.to_series())
