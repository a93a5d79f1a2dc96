"""A whole table as scaled features, so that no column counts for more because of its unit."""

from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.evaluate.display import counted
from plainlearn.evaluate.inputs.columns import used_columns
from plainlearn.features import TableEncoder
from plainlearn.features.encoder import ColumnPlan
from plainlearn.tables import Table


class Encoded(NamedTuple):
    """A table's scaled features, and how they came about."""

    Z: Floats
    encoder: TableEncoder
    plan: list[ColumnPlan]
    notes: list[str]


def encode_table(table: Table, plan: list[ColumnPlan]) -> Encoded:
    """Encode and scale the columns that the plan uses."""
    columns = used_columns(table.frame, plan)
    encoder = TableEncoder(scale=True, keep=columns.columns)
    Z, notes = encoder.fit_transform(columns), list(table.layout.notes)
    if n_filled := int(np.count_nonzero(encoder.review(columns).filled)):
        notes.append(f"Blank cells were filled in for {counted(n_filled, 'row')}.")
    return Encoded(Z, encoder, plan, notes)
