"""Categories that the reference lacks. They are gaps among a row's features, but adapting learns them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabscope.core.sample import Sample
from tabscope.models.adapting import with_new_categories
from tabscope.tables import Preparation, Table
from tabscope.tables.columns import CONSTANT

Unseen = dict[str, str]  # of one row: by column, the cell as it was written


def unseen_categories(rows: Table, preparation: Preparation) -> list[Unseen]:
    """Each row's categories that have no code. A gap counts in a column that had one value only."""
    unseen: list[Unseen] = [{}] * len(rows.frame)
    for column in preparation.columns:
        name = rows.find(column.name)
        if name is None or column.kind != "category":
            continue
        if not column.used and column.note != CONSTANT:
            continue
        codes, lost, _ = column.encode(rows, name)
        places = np.flatnonzero(lost if column.used else np.isnan(codes[:, 0]))
        if len(places):
            cells = column.spelling.text(rows, name).iloc[places].fillna("")
            for at, cell in zip(places.tolist(), cells.tolist(), strict=True):
                unseen[at] = unseen[at] | {column.name: cell}
    return unseen


def with_learned_categories(
    preparation: Preparation,
    context: Sample,
    x: np.ndarray,
    unseen: Sequence[Unseen],
    labelled: int,
) -> tuple[Sample, np.ndarray]:
    """The context, and the features ``x`` of some rows, with codes for new categories.

    Those are the ``unseen`` ones of the first rows, of which so many are ``labelled``.
    """
    cells = pd.DataFrame(list(unseen), dtype="string[pyarrow]")
    table = Table(cells, "the rows")
    learned_from = table.take(np.arange(labelled))
    both = context.extended(x, np.zeros(len(x)))
    extended, both = with_new_categories(preparation, both, learned_from)
    x = both.x[len(context.x) :]
    for place, column in enumerate(extended.used):
        if column.name in cells:
            written = cells[column.name].notna().to_numpy()
            codes = column.encode(table, column.name)[0][:, 0]
            x[written, extended.owners.searchsorted(place)] = codes[written]
    return both.take(np.arange(len(context.x))), x
