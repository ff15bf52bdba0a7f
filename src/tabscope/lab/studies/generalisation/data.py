"""The tables that the studies train and score on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from tabscope.core.errors import InputError
from tabscope.core.storage import make_folder, write_files
from tabscope.lab.studies.scoring import named_tables
from tabscope.lab.studies.study import Setup
from tabscope.tables import read_table

SINGLE_TABLES = 40
IMAGES, UNMARKED = "mnist_5k", "unmarked"

_MARKS = {"published_strength": "strength", "domain": "domain"}
_QUICK_TABLES = 4


@dataclass(frozen=True)
class Data:
    """Paths by table name, and what ``manifest.csv`` says of each file, if there is one."""

    pretrain: dict[str, str]
    scored: dict[str, str]
    dev: dict[str, str]
    marks: dict[str, dict[str, str]]

    @classmethod
    def of(cls, setup: Setup) -> "Data":
        """The folder given as ``--data``. Without one, the quick preset makes up its own."""
        folder = setup.data_folder() or _made_up(setup.out / "tables")
        for part in ("pretrain", "eval"):
            if not (folder / part).is_dir():
                raise InputError(
                    f"{folder} has no folder {part!r}. This study trains on the tables in "
                    "pretrain/ and scores on those in eval/."
                )
        parts = [
            named_tables(folder / part) if (folder / part).is_dir() else {}
            for part in ("pretrain", "eval", "dev")
        ]
        if setup.quick:
            parts = [dict(list(p.items())[:: -(-len(p) // _QUICK_TABLES) or 1]) for p in parts]
        return cls(parts[0], parts[1], parts[2], _marks(folder))

    def mark(self, source: str, name: str) -> str:
        """A table's ``"strength"`` in the paper, or its ``"domain"``."""
        return self.marks.get(source, {}).get(name) or UNMARKED

    def strength(self, name: str) -> str:
        """What the paper found a training table to be."""
        return self.mark(self.pretrain[name], "strength")

    def marked(self, strength: str) -> list[str]:
        """The training tables that the paper found ``"strong"``, or ``"weak"``."""
        return [name for name in self.pretrain if self.strength(name) == strength]

    def singles(self) -> list[str]:
        """The marked tables and the images, then others by name, up to ``SINGLE_TABLES``."""
        first = [*self.marked("strong"), *self.marked("weak"), *({IMAGES} & self.pretrain.keys())]
        others = [name for name in self.pretrain if name not in first]
        return first + others[: max(0, SINGLE_TABLES - len(first))]

    def chosen(self, wanted: tuple[str, ...]) -> list[str]:
        """These training tables, with others standing in for any that the folder lacks."""
        present = [name for name in wanted if name in self.pretrain]
        return list(dict.fromkeys([*present, *self.singles()]))[: len(wanted)]


def _marks(folder: Path) -> dict[str, dict[str, str]]:
    path = folder / "manifest.csv"
    if not path.exists():
        return {}
    manifest = read_table(path).reindex(columns=["file", *_MARKS]).rename(columns=_MARKS)
    rows = manifest.astype(object).fillna("").astype(str).to_dict("records")
    return {str((folder / row["file"]).absolute()): row for row in rows}


def _made_up(folder: Path) -> Path:
    """A few small tables, laid out as ``--data`` should be."""
    widths = {"pretrain": (40, 34, 8, 6), "eval": (6, 9, 12, 7), "dev": (8,)}
    files, marks = dict[Path, bytes](), []
    for part, counts in widths.items():
        make_folder(folder / part)
        for index, width in enumerate(counts):
            x, y = make_classification(150, width, random_state=len(files))
            target = x[:, :3].sum(1) if (part, index) == ("eval", 3) else np.array(["a", "b"])[y]
            name = f"{part}/made_up_{len(files)}.csv"
            table = pd.DataFrame(x).add_prefix("x").assign(target=target)
            files[folder / name] = table.to_csv(index=False).encode()
            marks.append((name, "strong" if width > 30 else "weak", "ab"[index % 2]))
    manifest = pd.DataFrame(marks, columns=["file", *_MARKS]).to_csv(index=False)
    write_files(files | {folder / "manifest.csv": manifest.encode()})
    return folder
