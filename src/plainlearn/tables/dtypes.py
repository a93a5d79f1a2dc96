"""Columns that already have a type, brought to the few kinds that the rest of the code knows."""

import math

import polars as pl

_KINDS = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "date", pl.Time: "time"}


def standard_form(values: pl.Series) -> pl.Series:
    """A column of any polars type as numbers, booleans, dates in UTC, times or text."""
    dtype = values.dtype
    if dtype.is_integer():
        return values
    if dtype.is_float() or dtype.is_decimal():
        values = values if dtype in (pl.Float32, pl.Float64) else values.cast(pl.Float64)
        return values.fill_nan(None) if math.isnan(values.sum()) else values
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        texts = [None if value is None else str(value) for value in values.to_list()]
        return pl.Series(values.name, texts, pl.String)
    return values.cast(pl.String) if dtype in (pl.Categorical, pl.Enum, pl.Null) else values


def kind_of(values: pl.Series) -> str:
    """The kind of a column in standard form."""
    dtype = values.dtype
    return "number" if dtype.is_numeric() else _KINDS.get(dtype.base_type(), "text")


def as_text(values: pl.Series) -> pl.Series:
    """A column in standard form as text; the code 7 is "7" even if it was held as 7.0."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def evenly_sampled(values: pl.Series, most: int) -> pl.Series:
    """At most that many of a column's values, from all along it."""
    present = values.drop_nulls() if values.has_nulls() else values
    return present.gather_every(len(present) // most + 1)
