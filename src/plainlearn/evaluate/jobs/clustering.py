"""``find_clusters``: group a table's rows by k-means, and say what sets each group apart.

Columns are scaled first, so that none counts for more because of its unit.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

import plainlearn
from plainlearn.core.arrays import Ints
from plainlearn.evaluate.diagnostics.elbows import Elbow, elbow
from plainlearn.evaluate.display import DATA, Block, Grid, Notes, Result, counted, number
from plainlearn.evaluate.inputs.columns import (
    Names,
    plan_columns,
    plan_grid,
)
from plainlearn.evaluate.inputs.scaled import Encoded, encode_table
from plainlearn.evaluate.inputs.sources import Source, beside, open_table
from plainlearn.features.encoder import ColumnPlan

ROWS_FOR_ELBOW = 10_000
TRAITS_SHOWN = 3
ROUNDING = 1e-10  # of a scaled feature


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
    rows = beside(table.cells, table.places, {"cluster": labels})
    return Clustering(
        len(clusters), len(Z), suggestion, clusters, encoded.plan, notes, labels, rows
    )


def _describe(encoded: Encoded, labels: Ints) -> list[Cluster]:
    """For each cluster, the features that lie the most deviations from the table's mean."""
    Z, encoder = encoded.Z, encoded.encoder
    names, sizes = encoder.get_feature_names_out(), np.bincount(labels)
    sums = sparse.csr_array((np.ones(len(Z)), (labels, np.arange(len(Z))))) @ Z
    overall = sums.sum(axis=0) / len(Z)
    # The features are scaled, or are 0 or 1, so this difference loses no digits that matter.
    deviation = np.sqrt(np.abs(np.einsum("ij,ij->j", Z, Z) / len(Z) - overall**2))
    uses = {column.name: column.use for column in encoded.plan}
    is_yes_or_no = np.array(
        [uses[name] in ("category", "text") for name in encoder.feature_sources_]
    )
    clusters = []
    for label in np.flatnonzero(sizes).tolist():
        mean = sums[label] / sizes[label]
        both = encoder.to_user_units(np.array([mean, overall]))
        here, there = np.where(np.abs(both) < ROUNDING * encoder.scale_, 0, both)
        distance = (mean - overall) / np.where(deviation > ROUNDING**0.5, deviation, np.inf)
        # "Nearly all are red" says more than "hardly any are blue".
        telling = np.where(is_yes_or_no & (distance < 0), 0.5, 1) * np.abs(distance)
        traits: dict[str, Trait] = {}
        for i in np.argsort(-telling, kind="stable")[: np.count_nonzero(telling > 0.1)]:
            trait = Trait(names[i], float(here[i]), float(there[i]), bool(is_yes_or_no[i]))
            traits.setdefault(encoder.feature_sources_[i], trait)
        clusters.append(Cluster(label, int(sizes[label]), list(traits.values())[:TRAITS_SHOWN]))
    return clusters
