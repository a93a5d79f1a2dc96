"""A table of numbers, categories, dates, text and gaps, as one matrix of numbers.

Fitting sums up each column (summaries.py). From its summary alone follow a column's use and its
coding (codings.py). Summaries merge, so a stream of batches is fitted like one table.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import call
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Array, Data, Floats, cached_rows
from plainlearn.core.estimator import Estimator, fitting, one_of, whole
from plainlearn.core.stored import require
from plainlearn.core.threads import map_blocks, map_items
from plainlearn.features.codings import (
    CODINGS,
    MOST_LEVELS,
    Blocks,
    Choice,
    Coding,
    Numbers,
    Settings,
    choose,
    filled_and_scaled,
)
from plainlearn.features.frames import Frame, as_frame
from plainlearn.features.review import Review, review_columns
from plainlearn.features.stored import EncodedColumn
from plainlearn.features.summaries import MOST_COUNTED, Summary, summarise, summarise_numbers
from plainlearn.tables.dtypes import standard_form
from plainlearn.tables.layout import counted, quoted
from plainlearn.tables.names import find_column, listed, literal, match_names

MAX_ENCODED_BYTES = 8 << 30
_THREADED_ROWS = 10_000
_RUN_CELLS = 1 << 17

Result = TypeVar("Result")


class ColumnPlan(NamedTuple):
    """How one column is used: as a "number", "category", "date" or "text", or "left out"."""

    name: str
    use: str
    reason: str
    n_features: int
    missing: int


class TableEncoder(TransformerMixin, Estimator):
    """Turn a table into features, and remember how.

    Identifiers and constants are left out. New tables are matched by column name, in any order,
    and labels match whatever their case or padding. ``review`` says what else is amiss in them.

    Parameters
    ----------
    categories : {"onehot", "codes"}, default "onehot"
        "onehot" suits most models: a column for each level, and gaps filled with the mean.
        "codes" suits trees: one column of codes for a category, and gaps left as NaN.
    scale : bool, default False
        Give numbers and the parts of dates mean 0 and standard deviation 1.
    max_levels : int, optional
        The most levels of a category; the rarest are pooled. By default 30, or 255 for "codes".
    max_words : int, default 200
        The most words of a column of free text.
    keep : list of str, optional
        Columns to use even if they look like identifiers or are constant.

    Attributes
    ----------
    plan_ : list of ColumnPlan
        Each column's use, with the reason.
    feature_sources_ : ndarray of str
        The column that each feature comes from.
    categorical_features_ : ndarray of bool
        The features that are codes, for the trees' parameter of that name.
    feature_levels_ : list
        For each feature that is a code, the labels of 0, 1, 2, ...; otherwise None.
    offset_, scale_ : ndarray
        A feature times ``scale_`` plus ``offset_`` is in the user's units.

    Examples
    --------
    >>> import polars as pl
    >>> table = pl.DataFrame({"kg": [3.0, None, 5.0], "sex": ["F", "M", "m"], "year": [2007] * 3})
    >>> encoder = TableEncoder().fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['kg', 'sex=F', 'sex=M']
    >>> encoder.plan_[2].reason
    'it is constant'
    >>> encoder.transform(pl.DataFrame({"Sex": [" f"], "KG": [None]}))
    array([[4., 1., 0.]])
    """

    accepts_missing = True
    _parameter_constraints = {
        "categories": [one_of("onehot", "codes")],
        "scale": ["boolean"],
        "max_levels": [None, whole(2, MOST_LEVELS)],
        "max_words": [whole(1, MOST_COUNTED)],
        "keep": [None, list, tuple],
    }
    stored_form = {"columns": "list[EncodedColumn]", "one_hot": "bool", "scaled": "bool"}

    def __init__(
        self,
        categories: str = "onehot",
        *,
        scale: bool = False,
        max_levels: int | None = None,
        max_words: int = 200,
        keep: list[str] | None = None,
    ) -> None:
        self.categories = categories
        self.scale = scale
        self.max_levels = max_levels
        self.max_words = max_words
        self.keep = keep

    @fitting
    def fit(self, X: Data, y: Data = None) -> "TableEncoder":
        """Learn each column's use from a frame, array or list of rows, without the target."""
        frame = as_frame(X)
        self._start(frame)
        self._learn(frame)
        self._require_features()
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data = None) -> "TableEncoder":
        """Learn from one more batch. The features can change, so transform only after the last."""
        frame = as_frame(X)
        if not hasattr(self, "plan_"):
            self._start(frame)
        self._learn(frame)
        return self

    def transform(self, X: Data) -> Floats:
        """The features of each row. Columns that are not in use may be absent."""
        (frame, positions), codings = self._columns_in_use(X), self._codings
        single = all(frame.column(at).dtype == pl.Float32 for at in positions)
        features = _empty_matrix(frame.n_rows, len(self.scale_), np.float32 if single else float)

        def encode_numbers(run: slice) -> Blocks:
            described = [coding.features[0] for coding in codings[run]]
            return filled_and_scaled(frame.read_numbers(positions[run]), described)

        def encode(at: int) -> Blocks:
            return codings[at].encode(_column(frame, positions[at], codings[at]))

        is_number = [isinstance(one, Numbers) and one.summary.kind == "number" for one in codings]
        blocks = _map_columns(frame, positions, is_number, encode_numbers, encode)

        def fill(rows: slice) -> None:
            np.concatenate([block(rows) for block in blocks], axis=1, out=features[rows])

        map_blocks(fill, frame.n_rows, max(2 * cached_rows(features.shape[1]), 1024))
        return features

    def review(self, X: Data) -> Review:
        """Report unseen values, values far from the training range, and rows with blank cells."""
        frame, positions = self._columns_in_use(X)
        columns = list(map(partial(_column, frame), positions, self._codings))
        return review_columns(self._codings, columns, frame.n_rows)

    def to_user_units(self, features: Data) -> Floats:
        """Undo the scaling of some rows of features."""
        check_is_fitted(self)
        return np.asarray(features) * self.scale_ + self.offset_

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Names such as "mass", "island=Dream", "sold (month)" and "review has 'good'"."""
        check_is_fitted(self)
        names = [summary.name for summary in self._summaries]
        given = names if input_features is None else list(map(str, input_features))
        if len(given) != len(names):
            raise ValueError(f"input_features should have length equal to {len(names)}.")
        if given != names and hasattr(self, "feature_names_in_"):
            raise ValueError("input_features is not equal to feature_names_in_.")
        renamed = dict(zip(names, given, strict=True))
        return np.array(
            [
                renamed[coding.summary.name] + feature.name.removeprefix(coding.summary.name)
                for coding in self._codings
                for feature in coding.features
            ],
            dtype=object,
        )

    def _start(self, frame: Frame) -> None:
        self._summaries = [Summary(name) for name in frame.names]
        self.n_features_in_ = len(frame.names)
        self.__dict__.pop("feature_names_in_", None)
        if frame.is_named:
            self.feature_names_in_ = np.array(frame.names, dtype=object)

    def _learn(self, frame: Frame) -> None:
        if not (frame.n_rows and frame.names):
            raise ValueError("The table is empty: TableEncoder needs a row and a column at least.")
        names, before = [summary.name for summary in self._summaries], self._summaries
        positions = self._positions(frame, names)
        runs = _map_columns(
            frame,
            positions,
            [summary.kind in ("empty", "number") for summary in before],
            lambda run: summarise_numbers(frame, positions[run], before[run]),
            lambda at: [summarise(frame, positions[at], before[at])],
        )
        self._summaries = [summary for run in runs for summary in run]
        one_hot = self.categories == "onehot"
        max_levels = int(self.max_levels or (30 if one_hot else 255))
        settings = Settings(one_hot, bool(self.scale), max_levels, int(self.max_words))
        exact = set(names)
        kept = {name if name in exact else find_column(names, name) for name in self.keep or ()}
        choices = [choose(one, settings, one.name in kept) for one in self._summaries]
        if all(one.use == "left out" for one in choices):  # then 1, 2, 3, ... is the measurement
            choices = [choose(one, settings, bool(one.is_serial)) for one in self._summaries]
        self._lay_out(choices, settings)

    def _lay_out(self, choices: list[Choice], settings: Settings) -> None:
        """Make the codings, and the attributes that describe their features."""
        self._choices, self._settings, self._codings, self.plan_ = choices, settings, [], []
        for summary, choice in zip(self._summaries, choices, strict=True):
            use, reason = choice.use, choice.reason
            n_features = 0
            if use != "left out":
                self._codings.append(CODINGS[use](summary, choice, settings))
                n_features = len(self._codings[-1].features)
            self.plan_.append(ColumnPlan(summary.name, use, reason, n_features, summary.missing))
        features = [feature for coding in self._codings for feature in coding.features]
        sources = [plan.name for plan in self.plan_ for _ in range(plan.n_features)]
        self.feature_sources_ = np.array(sources, dtype=object)
        self.feature_levels_ = [feature.levels for feature in features]
        self.categorical_features_ = np.array([bool(one.levels) for one in features], dtype=bool)
        self.offset_ = np.array([feature.offset for feature in features])
        self.scale_ = np.array([feature.scale for feature in features])

    def _require_features(self) -> None:
        if not self._codings:
            reasons = "; ".join(f"{quoted(plan.name)}: {plan.reason}" for plan in self.plan_[:5])
            rows = counted(self._summaries[0].rows, "sample")
            raise ValueError(f"No column tells the rows apart, in {rows} ({reasons}).")

    def _columns_in_use(self, X: Data) -> tuple[Frame, list[int]]:
        check_is_fitted(self)
        self._require_features()
        frame = as_frame(X)
        return frame, self._positions(frame, [coding.summary.name for coding in self._codings])

    def _positions(self, frame: Frame, wanted: list[str]) -> list[int]:
        """Where the wanted columns are: by name if both tables have names, or else by position."""
        names = [summary.name for summary in self._summaries]
        if frame.is_named and hasattr(self, "feature_names_in_") and frame.names != names:
            at = {name: position for position, name in enumerate(frame.names)}
            position = {name: at[match] for name, match in match_names(names, frame.names).items()}
        elif len(frame.names) == len(names):
            position = {name: position for position, name in enumerate(names)}
        else:
            raise ValueError(
                f"X has {len(frame.names)} features, but TableEncoder is expecting "
                f"{len(names)} features as input."
            )
        if absent := [name for name in wanted if name not in position]:
            raise ValueError(
                f"The table lacks {counted(len(absent), 'column')} that training used: "
                f"{listed(absent, 10)}."
            )
        return [position[name] for name in wanted]

    def _to_stored(self) -> dict[str, Any]:
        columns = list(map(EncodedColumn, self._summaries, self._choices))
        return {
            "columns": columns,
            "one_hot": self._settings.one_hot,
            "scaled": self._settings.scale,
        }

    def _from_stored(self, fields: dict[str, Any]) -> None:
        columns = fields["columns"]
        self._summaries = [column.summary for column in columns]
        names = {summary.name for summary in self._summaries}
        require(0 < len(names) == len(columns), "The encoder's columns are absent or repeated.")
        settings = Settings(fields["one_hot"], fields["scaled"])
        self._lay_out([column.choice for column in columns], settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.string = False, True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _column(frame: Frame, at: int, coding: Coding) -> pl.Series:
    return standard_form(frame.read(at).alias(literal(coding.summary.name)))


def _map_columns(
    frame: Frame,
    positions: list[int],
    takes_numbers: list[bool],
    on_numbers: Callable[[slice], Result],
    on_other: Callable[[int], Result],
) -> list[Result]:
    """Visit columns in order. Neighbours that are plain numbers share a call, if they are short."""
    tasks: list[Callable[[], Result]] = []
    is_plain = [
        takes and frame.is_number[at] for takes, at in zip(takes_numbers, positions, strict=True)
    ]
    start, most = 0, _RUN_CELLS // max(frame.n_rows, 1) + 1
    for are_plain, group in groupby(is_plain):
        stop = start + len(list(group))
        for at in range(start, stop, most if are_plain else 1):
            run = slice(at, min(at + most, stop))
            tasks.append(partial(on_numbers, run) if are_plain else partial(on_other, at))
        start = stop
    is_worth_threads = frame.n_rows > _THREADED_ROWS or len(positions) > 2 * most
    return map_items(call, tasks, None if is_worth_threads else 1)


def _empty_matrix(n_rows: int, n_features: int, dtype: Any) -> Floats:
    needed = n_rows * n_features * np.dtype(dtype).itemsize
    if needed > MAX_ENCODED_BYTES:
        raise ValueError(
            f"{n_rows:,} rows of {n_features:,} features would take {needed / 2**30:.1f} GiB; the "
            f"limit is {MAX_ENCODED_BYTES >> 30} GiB. Encode in batches (fit --stream), or lower "
            "max_levels and max_words."
        )
    return np.empty((n_rows, n_features), dtype)
