"""Tables as earlier releases prepared them.

A monitor's state and a training run know their table by a hash of the numbers that it became.
Only the code that opens what an earlier release stored has a use for this package.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.tables.earlier.rules import RELEASES, Rules
from tabscope.tables.prepared import Prepared
from tabscope.tables.table import Table

__all__ = ["RELEASES", "Rules", "class_numbers", "preparations"]


def preparations(
    table: Table,
    target: str,
    task: str | None,
    left_out: Mapping[str, str],
    release: str | None = None,
) -> Iterator[Prepared]:
    """Each way in which an earlier release, or the one named, may have prepared this table.

    The newest comes first. Each ``preparation.encode`` takes a table as it is read today, and
    gives the numbers that it became then.
    """
    for name in [release] if release else RELEASES:
        for rules in (Rules(name), Rules(name, misread=True)):
            if rules.may_apply(table):
                with suppress(InputError):  # then nothing was stored under these rules
                    yield rules.prepare(table, target, task, left_out)


def class_numbers(then: Prepared, today: Prepared) -> np.ndarray:
    """For each class of an earlier preparation, its number today, by the rows that have it."""
    labels = pd.Series(today.context.y, today.table.frame.index).reindex(then.table.frame.index)
    return labels.groupby(then.context.y).first().fillna(-1).to_numpy(int)
