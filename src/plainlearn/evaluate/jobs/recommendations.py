"""``recommend_items``: from a table of who rated what, to what one user may like next."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

import plainlearn
from plainlearn.evaluate.display import Block, Grid, Notes, Result, counted, listed, messages
from plainlearn.evaluate.inputs.columns import find_columns
from plainlearn.evaluate.inputs.sources import Source, open_table
from plainlearn.evaluate.inputs.targets import tidy_target
from plainlearn.tables import tidy_labels

# Words by which a column's role is guessed, the likeliest first.
_ROLE_WORDS = {
    "rating": ("rating", "stars", "score", "grade"),
    "user": ("user", "customer", "member", "person", "reader", "viewer", "client"),
    "item": ("item", "movie", "film", "product", "book", "song", "title"),
}


class Suggestion(NamedTuple):
    """An item, the rating that the user is expected to give it, and how many others rated it."""

    item: Any
    title: str | None
    predicted_rating: float
    n_ratings: int


@dataclass(frozen=True, repr=False)
class Recommendations(Result):
    """The best ``items`` that the user has not rated, and the ``columns`` that were used."""

    user: Any
    n_rated: int
    n_ratings: int
    columns: dict[str, str]
    items: list[Suggestion]
    notes: list[str]

    def blocks(self) -> list[Block]:
        rows = [
            (
                f"{one.item}  {one.title or ''}".strip(),
                f"{one.predicted_rating:.2f}",
                f"{one.n_ratings:,}",
            )
            for one in self.items
        ]
        user, item, rating = (self.columns[role] for role in ("user", "item", "rating"))
        return [
            f"For {user} {self.user}, who gave {self.n_rated:,} of the "
            f"{counted(self.n_ratings, 'rating')}:",
            Grid((item, f"Predicted {rating}", "Ratings"), rows, "lrr"),
            Notes(self.notes),
        ]


def recommend_items(
    source: Source,
    user: Any,
    top: int = 10,
    *,
    user_column: str | None = None,
    item_column: str | None = None,
    rating_column: str | None = None,
    seed: int = 0,
    **reading: Any,
) -> Recommendations:
    """Learn from a table with one rating a row, and list the best new items for one user.

    The three columns are known by their names, or else by their order: user, item, rating.

    Examples
    --------
    >>> ratings = pl.DataFrame({"user": ["Ann", "Ann", "Ann", "Bob"],
    ...                         "film": ["Up", "Jaws", "Heat", "Up"], "stars": [4, 1, 5, 4]})
    >>> [one.item for one in recommend_items(ratings, "bob").items]
    ['Heat', 'Jaws']
    """
    table = open_table(source, **reading)
    frame, notes = table.frame, list(table.layout.notes)
    if table.layout.format == "matlab" and {"Y_1", "R_1"} <= set(frame.columns):
        frame = _from_rating_matrix(frame)
    given = {"user": user_column, "item": item_column, "rating": rating_column}
    columns = _choose_columns(frame, given)
    everything = pl.DataFrame({role: tidy_target(frame[name]) for role, name in columns.items()})
    ratings = everything.drop_nulls()
    if not (ratings["rating"].dtype.is_numeric() or ratings["rating"].dtype == pl.Boolean):
        raise ValueError(f"'{columns['rating']}' is not a number. Use --rating-column.")
    if ratings.is_empty():
        raise ValueError("No row has all three of a user, an item and a rating.")
    if n_partial := frame.height - ratings.height:
        notes.append(f"Left out {counted(n_partial, 'row')} with no user, item or rating.")

    user = _as_id(user, ratings["user"])
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = plainlearn.MatrixFactorization(random_state=seed)
        model.fit(ratings.select("user", "item"), ratings["rating"].cast(pl.Float64).to_numpy())
    n_rated = int(ratings["user"].cast(pl.String).eq(str(user)).sum())
    if not n_rated:
        notes.append(f"'{user}' has rated nothing, so these are the items best liked by everyone.")
    counts = dict(ratings["item"].value_counts().rows())
    titles = _titles(frame, columns, everything["item"])
    items = [
        Suggestion(item, titles.get(item), rating, counts[item])
        for item, rating in model.recommend(user, top)
    ]
    if not items:
        notes.append(f"'{user}' has rated every item already.")
    return Recommendations(user, n_rated, ratings.height, columns, items, notes + messages(caught))


def _from_rating_matrix(frame: pl.DataFrame) -> pl.DataFrame:
    """The course's form: Y has a row for each item and a column for each user; R marks ratings."""
    ratings, is_rated = (frame.select(rf"^{name}_\d+$").to_numpy() for name in "YR")
    item, user = is_rated.nonzero()
    return pl.DataFrame({"user": user + 1, "item": item + 1, "rating": ratings[item, user]})


def _choose_columns(frame: pl.DataFrame, given: dict[str, str | None]) -> dict[str, str]:
    chosen = {role: find_columns(frame, [name])[0] for role, name in given.items() if name}
    if len(set(chosen.values())) < len(chosen):
        raise ValueError("The user, the item and the rating must be three different columns.")
    for role, words in _ROLE_WORDS.items():
        free = [name for name in frame.columns if name not in chosen.values()]
        # Of "user_age" and "user_id", the one that is the word itself or its id.
        free.sort(key=lambda name: len(name.lower().removesuffix("id").rstrip("_ ")))
        if matches := [name for word in words for name in free if word in name.lower()]:
            chosen.setdefault(role, matches[0])
    free = [name for name in frame.columns if name not in chosen.values()]
    missing = [role for role in given if role not in chosen]
    is_bare_log = not chosen and frame.width == 4 and frame.columns[0] == "column_1"  # time is last
    if missing and len(free) != len(missing) and not is_bare_log:
        raise ValueError(
            f"Say which columns to use, with {listed(f'--{role}-column' for role in missing)}. "
            f"There are {listed(frame.columns, most=20)}."
        )
    chosen |= dict(zip(missing, free, strict=False))
    return {role: chosen[role] for role in given}


def _as_id(user: Any, ids: pl.Series) -> Any:
    """What was typed, in the type and spelling that the table uses."""
    typed = pl.Series([str(user).strip()])
    if ids.dtype == pl.String:
        return tidy_labels(typed, ids.unique())[0]
    converted = typed.cast(ids.dtype, strict=False)[0]
    if converted is None:
        raise ValueError(f"The users are written like {ids[0]}, so none is '{user}'.")
    return converted


def _titles(frame: pl.DataFrame, columns: dict[str, str], items: pl.Series) -> dict[Any, str]:
    """Readable names for the items, if the table has them."""
    for name in frame.columns:
        if name.lower().endswith("title") and name not in columns.values():
            titles = pl.DataFrame({"item": items, "title": frame[name].cast(pl.String)})
            return dict(titles.drop_nulls().unique("item", keep="first").rows())
    return {}
