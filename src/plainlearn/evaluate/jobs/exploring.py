"""Tables with nothing to predict: ``find_clusters`` groups the rows, ``project_table`` maps them.

Columns are scaled first, so that none counts for more because of its unit.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import plainlearn
from plainlearn.core.arrays import Floats, Ints
from plainlearn.evaluate.diagnostics.elbows import Elbow, elbow
from plainlearn.evaluate.display import DATA, Block, Grid, Notes, Result, counted, number
from plainlearn.evaluate.inputs.problems import pose_problem
from plainlearn.evaluate.inputs.sources import (
    Names,
    Source,
    beside,
    find_columns,
    open_table,
    plan_columns,
    plan_grid,
    reading_notes,
    used_columns,
)
from plainlearn.features import TableEncoder
from plainlearn.features.encoder import ColumnPlan
from plainlearn.tables import Table

ROWS_FOR_ELBOW = 10_000
TRAITS_SHOWN = 3


class Encoded(NamedTuple):
    """A table's scaled features, and how they came about."""

    Z: Floats
    encoder: TableEncoder
    plan: list[ColumnPlan]
    is_filled: Any  # for each row, whether a blank cell was filled in
    notes: list[str]


def encode_table(table: Table, plan: list[ColumnPlan]) -> Encoded:
    """Encode and scale the columns that the plan uses."""
    columns = used_columns(table.frame, plan)
    encoder = TableEncoder(scale=True, keep=columns.columns)
    Z, notes = encoder.fit_transform(columns), reading_notes(table)
    is_filled = encoder.review(columns).filled > 0
    if is_filled.any():
        notes.append(f"Blank cells were filled in for {counted(int(is_filled.sum()), 'row')}.")
    return Encoded(Z, encoder, plan, is_filled, notes)


class Trait(NamedTuple):
    """A feature's mean in one cluster and overall; for a yes-or-no feature, that is a share."""

    feature: str
    mean: float
    overall: float
    is_share: bool

    def cells(self) -> tuple[str, ...]:
        """The trait as part of a table row."""
        show = "{:.0%}".format if self.is_share else number
        return self.feature, show(self.mean), show(self.overall)


class Cluster(NamedTuple):
    """A cluster's number, size, and the traits that most set it apart."""

    cluster: int
    n_rows: int
    traits: list[Trait]


@dataclass(frozen=True, repr=False)
class Clustering(Result):
    """``k`` clusters, largest first. ``rows`` is the table with each row's ``cluster`` added."""

    k: int
    n_rows: int
    elbow: Elbow | None
    clusters: list[Cluster]
    columns: list[ColumnPlan]
    notes: list[str]
    labels: Ints = field(metadata=DATA)
    rows: pl.DataFrame = field(metadata=DATA)

    def blocks(self) -> list[Block]:
        rows = []
        for cluster in self.clusters:
            head = (cluster.cluster, f"{cluster.n_rows:,}")
            for cells in [trait.cells() for trait in cluster.traits] or [()]:
                rows.append((*head, *cells))
                head = ("", "")  # type: ignore[assignment]
        return [
            f"Grouped {counted(self.n_rows, 'row')} into {counted(self.k, 'cluster')}.",
            plan_grid(self.columns),
            *(self.elbow.blocks() if self.elbow else []),
            Grid(("Cluster", "Rows", "Stands out by", "Here", "Overall"), rows, "rrlrr"),
            Notes(self.notes),
        ]


def find_clusters(
    source: Source,
    k: int | None = None,
    *,
    drop: Names = (),
    keep: Names = (),
    seed: int = 0,
    **reading: Any,
) -> Clustering:
    """Group a table's rows by k-means, and describe each group. Without ``k``, the elbow is used.

    Examples
    --------
    >>> people = pl.DataFrame({"age": [8.5, 9, 10, 9.5, 41, 40, 43.5]})
    >>> find_clusters(people).labels
    array([1, 1, 1, 1, 2, 2, 2])
    """
    table = open_table(source, **reading)
    encoded = encode_table(table, plan_columns(table.frame, drop, keep))
    Z, notes, suggestion = encoded.Z, encoded.notes, None
    if k is None:
        sample = np.random.default_rng(seed).permutation(len(Z))[:ROWS_FOR_ELBOW]
        suggestion = elbow(Z[sample], random_state=seed)
        k = suggestion.k
        if len(sample) < len(Z):
            notes.append(f"To save time, k was chosen on a sample of {len(sample):,} rows.")
    elif not 1 <= k <= len(Z):
        raise ValueError(f"k must be from 1 to the number of rows, {len(Z):,}; got {k}.")

    found = plainlearn.KMeans(n_clusters=k, random_state=seed).fit(Z).labels_
    sizes = np.bincount(found)
    labels = np.argsort(np.argsort(-sizes, kind="stable"))[found] + 1
    clusters = _describe(encoded, labels)
    rows = beside(table.cells, {"cluster": labels})
    return Clustering(
        len(clusters), len(Z), suggestion, clusters, encoded.plan, notes, labels, rows
    )


def _describe(encoded: Encoded, labels: Ints) -> list[Cluster]:
    """For each cluster, the features that lie the most deviations from the table's mean."""
    Z, encoder = encoded.Z, encoded.encoder
    names, overall, deviation = encoder.get_feature_names_out(), Z.mean(axis=0), Z.std(axis=0)
    uses = {column.name: column.use for column in encoded.plan}
    is_yes_or_no = np.array(
        [uses[name] in ("category", "text") for name in encoder.feature_sources_]
    )
    clusters = []
    for label in np.unique(labels).tolist():
        mean = Z[labels == label].mean(axis=0)
        here, there = encoder.to_user_units(np.array([mean, overall]))
        distance = (mean - overall) / np.where(deviation > 0, deviation, np.inf)
        # "Nearly all are red" says more than "hardly any are blue".
        telling = np.where(is_yes_or_no & (distance < 0), 0.5, 1) * np.abs(distance)
        traits: dict[str, Trait] = {}
        for i in np.argsort(-telling, kind="stable")[: np.count_nonzero(telling > 0.1)]:
            trait = Trait(names[i], float(here[i]), float(there[i]), bool(is_yes_or_no[i]))
            traits.setdefault(encoder.feature_sources_[i], trait)
        n_rows = int(np.sum(labels == label))
        clusters.append(Cluster(label, n_rows, list(traits.values())[:TRAITS_SHOWN]))
    return clusters


class Axis(NamedTuple):
    """An axis, the share of the spread that it shows, and its ``weights`` on scaled features."""

    name: str
    share: float
    weights: dict[str, float]


@dataclass(frozen=True, repr=False)
class Projection(Result):
    """The ``axes`` of a map of the table. ``rows`` is the table with its ``coordinates`` added."""

    method: str
    n_rows: int
    axes: list[Axis]
    columns: list[ColumnPlan]
    notes: list[str]
    coordinates: Floats = field(metadata=DATA)
    rows: pl.DataFrame = field(metadata=DATA)

    def blocks(self) -> list[Block]:
        rows = []
        for axis in self.axes:
            head = (axis.name, f"{axis.share:.1%}")
            for feature, weight in list(axis.weights.items())[:TRAITS_SHOWN]:
                rows.append((*head, feature, f"{weight:+.2f}"))
                head = ("", "")
        spread = "the variance" if self.method == "pca" else "what separates the classes"
        return [
            f"Projected {counted(self.n_rows, 'row')} by {self.method.upper()}, which keeps "
            f"{sum(axis.share for axis in self.axes):.1%} of {spread}.",
            plan_grid(self.columns),
            Grid(("Axis", "Share", "Made mostly of", "Weight"), rows, "lrlr"),
            Notes(self.notes),
        ]


def project_table(
    source: Source,
    target: str | None = None,
    *,
    method: str | None = None,
    components: int = 2,
    drop: Names = (),
    keep: Names = (),
    **reading: Any,
) -> Projection:
    """Give each row a few coordinates: by PCA, or by LDA to keep a ``target``'s classes apart.

    With ``method="pca"``, the target is only left out of the features.

    Examples
    --------
    >>> sizes = pl.DataFrame({"cm": [150.0, 180.5, 165.0], "inches": [59.1, 71.1, 65.0]})
    >>> round(project_table(sizes).axes[0].share, 3)
    1.0
    """
    method = (method or ("pca" if target is None else "lda")).lower()
    if method not in ("pca", "lda"):
        raise ValueError(f"The method is 'pca' or 'lda', not '{method}'.")
    if components < 1:
        raise ValueError(f"A projection needs at least 1 component; got {components}.")
    table = open_table(source, **reading)
    if method == "lda":
        problem = pose_problem(table, target, task="classification", drop=drop, keep=keep)
        encoded = encode_table(table, problem.plan)
        most = min(len(problem.target.classes) - 1, encoded.Z.shape[1])
        model = plainlearn.LinearDiscriminantAnalysis(n_components=min(components, most))
        model.fit(encoded.Z[problem.rows], problem.y)
        directions, notes = model.scalings_.T, list(dict.fromkeys(problem.notes + encoded.notes))
    else:
        roles = dict.fromkeys(find_columns(table.frame, [target] if target else []), "target")
        encoded = encode_table(table, plan_columns(table.frame, drop, keep, roles))
        model = plainlearn.PCA(n_components=min(components, *encoded.Z.shape)).fit(encoded.Z)
        directions, notes = model.components_, encoded.notes

    coordinates, features = model.transform(encoded.Z), encoded.encoder.get_feature_names_out()
    axes = []
    for i, direction in enumerate(directions[: coordinates.shape[1]]):
        order = np.argsort(-np.abs(direction), kind="stable")
        weights = dict(zip(features[order].tolist(), direction[order].tolist(), strict=True))
        name = f"{'PC' if method == 'pca' else 'LD'}{i + 1}"
        axes.append(Axis(name, float(model.explained_variance_ratio_[i]), weights))
    if len(axes) < components:
        notes.append(f"This table has room for only {counted(len(axes), 'component')}.")
    rows = beside(table.cells, {axis.name: coordinates[:, i] for i, axis in enumerate(axes)})
    return Projection(method, len(coordinates), axes, encoded.plan, notes, coordinates, rows)
