"""``project_table``: map a table's rows onto a few axes, by PCA or LDA of its scaled columns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import plainlearn
from plainlearn.core.arrays import Floats
from plainlearn.evaluate.display import DATA, Block, Grid, Notes, Result, counted
from plainlearn.evaluate.inputs.columns import (
    Names,
    find_columns,
    plan_columns,
    plan_grid,
)
from plainlearn.evaluate.inputs.problems import pose_problem
from plainlearn.evaluate.inputs.scaled import encode_table
from plainlearn.evaluate.inputs.sources import Source, beside, open_table
from plainlearn.features.encoder import ColumnPlan

FEATURES_SHOWN = 3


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
            for feature, weight in list(axis.weights.items())[:FEATURES_SHOWN]:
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
    added = {axis.name: coordinates[:, i] for i, axis in enumerate(axes)}
    rows = beside(table.cells, table.places, added)
    return Projection(method, len(coordinates), axes, encoded.plan, notes, coordinates, rows)
