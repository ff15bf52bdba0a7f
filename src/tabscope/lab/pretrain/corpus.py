"""The corpus: tables as numbers, cleaned column by column."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import partial
from itertools import chain, combinations, islice
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from tabscope.core.errors import InputError, counted
from tabscope.core.progress import track
from tabscope.lab.pretrain.overlap import Fingerprint
from tabscope.lab.pretrain.settings import CorpusSettings
from tabscope.models.scaling import Scaling
from tabscope.tables import Preparation, ReadOptions, Table, earlier, load
from tabscope.tables.reader import table_files

MIN_ROWS = 50
_CORRELATION_ROWS = 4000
_MISREADINGS_TRIED = 256  # enough for any choice among eight files


@dataclass(frozen=True)
class CorpusTable:
    """A table in which any column can be the target."""

    name: str
    values: np.ndarray  # (rows, columns) float32; numbers centred and scaled, NaN for gaps
    categorical: np.ndarray

    def with_columns(self, kept: Sequence[int] | np.ndarray) -> "CorpusTable":
        """The table of these columns alone."""
        return CorpusTable(self.name, self.values[:, kept], self.categorical[kept])


@dataclass
class TableRecord:
    """What preparation did to one file."""

    name: str
    rows: int
    columns: int
    dropped: dict[str, str] = field(default_factory=dict)  # column to reason
    skipped: str | None = None  # why the whole table was left out
    same_rows: str | None = None  # an earlier table that holds them
    same_columns: str | None = None
    notes: tuple[str, ...] = ()  # on how the file was read


PreparedTable = tuple[CorpusTable, list[int], TableRecord]


@dataclass(frozen=True)
class Corpus:
    """The tables to train on, and a record of every file that was looked at."""

    tables: list[CorpusTable]
    records: list[TableRecord]
    # The same files as earlier releases may have prepared them, for a run that one of those began.
    earlier: Callable[[], Iterable["Corpus"]] = tuple

    def digest(self) -> str:
        """A hash of the numbers that training will see."""
        digest = hashlib.sha256()
        for table in self.tables:
            digest.update(table.values.tobytes() + table.categorical.tobytes())
        return digest.hexdigest()


def prepare_corpus(
    paths: Sequence[Path],
    settings: CorpusSettings,
    held_out: Sequence[Path] = (),
    ignore: Sequence[str] = (),
    options: ReadOptions | None = None,
) -> Corpus:
    """Read and clean tables and folders of tables. None may share its rows with ``held_out``."""
    prepare = partial(prepare_tables, paths, settings, held_out, ignore, options)
    return replace(_corpus(prepare()), earlier=partial(_earlier_corpora, prepare))


def _earlier_corpora(prepare: Callable[..., Iterator[PreparedTable]]) -> Iterator[Corpus]:
    """Under each release's rules. Any of the files may have been misread, but most likely few."""
    for release in earlier.RELEASES:
        with suppress(InputError):  # then that release began no run on these files
            plain = list(prepare(earlier.Rules(release)))
            yield _corpus(plain)
            misread = list(prepare(earlier.Rules(release, misread=True)))
            differing = [
                index
                for index in range(len(plain))
                if _corpus([plain[index]]).digest() != _corpus([misread[index]]).digest()
            ]
            choices = (combinations(differing, count + 1) for count in range(len(differing)))
            for chosen in islice(chain.from_iterable(choices), _MISREADINGS_TRIED):
                yield _corpus(misread[i] if i in chosen else plain[i] for i in range(len(plain)))


def _corpus(prepared: Iterable[PreparedTable]) -> Corpus:
    corpus = Corpus([], [])
    for table, kept, record in prepared:
        corpus.records.append(record)
        if not record.skipped:
            corpus.tables.append(table.with_columns(kept))
    return corpus


def prepare_tables(
    paths: Sequence[Path],
    settings: CorpusSettings,
    held_out: Sequence[Path] = (),
    ignore: Sequence[str] = (),
    options: ReadOptions | None = None,
    rules: earlier.Rules | None = None,
) -> Iterator[PreparedTable]:
    """Each whole table, even one that is to be skipped, and the columns that cleaning keeps.

    With ``rules``, tables are prepared as an earlier release did it.
    """
    options = rules.options(options or ReadOptions()) if rules else options
    files = [
        file
        for file in table_files(list(paths))
        if not any(fnmatch(file.name.split(".")[0], pattern) for pattern in settings.exclude)
    ]
    if len(files) == 1:  # there is no better table to prefer
        settings = settings.model_copy(update={"min_features_left": 0})
    guarded = {
        file: Fingerprint.of(*_numbers(load(file, "a table", options), ignore))
        for file in track(table_files(list(held_out)), "Reading the evaluation tables")
    }
    seen: dict[str, Fingerprint] = {}
    for file in track(files, "Preparing the corpus"):
        table = load(file, "a table", options)
        x, preparation = _numbers(table, ignore, rules)
        fingerprint, categorical = Fingerprint.of(x, preparation), preparation.categorical
        dropped = {column.name: column.note for column in preparation.columns if not column.used}
        record = TableRecord(
            file.name.split(".")[0], len(x), len(preparation.columns), dropped, notes=table.notes
        )
        for other, theirs in guarded.items():
            if fingerprint.overlaps(theirs):
                raise InputError(
                    f"{file} shares its rows with the evaluation table {other}. Remove one of "
                    "them, or name the first under corpus.exclude."
                )
        record.same_rows = next((n for n in seen if fingerprint.overlaps(seen[n])), None)
        record.same_columns = next((n for n in seen if fingerprint.resembles(seen[n])), None)
        x = np.where(categorical, x, Scaling.fit(x).apply(x)).astype(np.float32)
        kept = _clean(x, preparation.feature_names, settings, dropped)
        record.skipped = _reason_to_skip(x.shape, len(kept), record, settings)
        if not record.skipped:
            seen[record.name] = fingerprint
        yield CorpusTable(record.name, x, categorical), kept, record


def _numbers(
    table: Table, ignore: Sequence[str], rules: earlier.Rules | None = None
) -> tuple[np.ndarray, Preparation]:
    ignored = {found: "ignored" for name in ignore if (found := table.find(name))}
    preparation = (rules.fit if rules else Preparation.fit)(table, ignored)
    return preparation.encode(table).x, preparation


def correlations(x: np.ndarray, kind: str) -> np.ndarray:
    """Absolute correlations between columns: ``"pearson"``, ``"spearman"`` or the larger."""
    sample = x[:: -(-len(x) // _CORRELATION_ROWS)]
    sample = np.nan_to_num(sample).astype(float)
    views = {"pearson": [sample], "spearman": [rankdata(sample, axis=0)]}
    correlation = np.zeros((x.shape[1], x.shape[1]))
    for view in views.get(kind) or [*views["pearson"], *views["spearman"]]:
        view = view - view.mean(0)
        view = view / (np.linalg.norm(view, axis=0) + 1e-30)
        correlation = np.maximum(correlation, np.abs(view.T @ view).clip(max=1))
    return correlation


def _clean(
    x: np.ndarray, names: list[str], settings: CorpusSettings, dropped: dict[str, str]
) -> list[int]:
    """The columns to keep: of two near-duplicates, the first. The others go in ``dropped``."""
    correlation = correlations(x, settings.correlation)
    kept: list[int] = []
    for column, missing in enumerate(np.isnan(x).mean(0)):
        if missing > settings.max_missing:
            dropped[names[column]] = f"{missing:.0%} missing"
        elif kept and correlation[column, kept].max() > settings.max_correlation:
            twin = kept[correlation[column, kept].argmax()]
            dropped[names[column]] = (
                f"correlates at {correlation[column, twin]:.2f} with {names[twin]}"
            )
        else:
            kept.append(column)
    return kept


def _reason_to_skip(
    shape: tuple[int, ...], kept: int, record: TableRecord, settings: CorpusSettings
) -> str | None:
    """A table's features are its columns less one, the target."""
    if shape[0] < MIN_ROWS:
        return f"{counted(shape[0], 'row')}, and training needs {MIN_ROWS}"
    if record.same_rows and settings.deduplicate:
        return f"shares its rows with {record.same_rows} (corpus.deduplicate)"
    if record.same_columns and settings.one_per_schema:
        return f"has the columns of {record.same_columns} (corpus.one_per_schema)"
    if shape[1] - 1 < settings.min_features:
        return (
            f"{counted(shape[1] - 1, 'feature')} (corpus.min_features is {settings.min_features})"
        )
    if kept - 1 < (least := max(settings.min_features_left, 1)):
        return f"{counted(max(kept - 1, 0), 'feature')} left (corpus.min_features_left is {least})"
    return None
