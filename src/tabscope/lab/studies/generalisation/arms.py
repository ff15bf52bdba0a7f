"""From ways to train to the jobs that train and measure their models."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tabscope.core.results import Record
from tabscope.lab.studies.generalisation import runs
from tabscope.lab.studies.generalisation.data import Data
from tabscope.lab.studies.generalisation.training import PAPER, Trainings
from tabscope.lab.studies.runner import Job, table_identity
from tabscope.lab.studies.study import Setup

SEEDS = 3


@dataclass(frozen=True)
class Arm:
    """One way to train. A ``repeated`` arm gets several seeds, which gives the spread."""

    labels: Record
    table: str | None = None  # the whole corpus if None
    changes: Record = field(default_factory=dict)
    cut: Record = field(default_factory=dict)
    repeated: bool = False


class Grid:
    """Turns arms into jobs."""

    def __init__(self, setup: Setup, base: Record = PAPER) -> None:
        self.setup, self.data = setup, Data.of(setup)
        self._trainings = Trainings(setup, base)
        self._seeds = range(setup.seed, setup.seed + (setup.seeds or (2 if setup.quick else SEEDS)))
        sources = [*self.data.scored.values(), *self.data.dev.values()]
        self._identities = {source: table_identity(source) for source in sources}

    def few(self, values: tuple[int, ...]) -> tuple[int, ...]:
        """The first and last, under the quick preset."""
        return (values[0], values[-1]) if self.setup.quick else values

    def models(self, arms: list[Arm]) -> list[tuple[Record, Job]]:
        """Each model's labels, and the job that trains it."""
        found, tables = [], self.data.pretrain
        for arm in arms:
            sources = [tables[arm.table]] if arm.table else list(tables.values())
            for seed in self._seeds if arm.repeated or self.setup.seeds else self._seeds[:1]:
                job = self._trainings.job(sources, seed, arm.cut, arm.changes)
                found.append((arm.labels | {"seed": seed}, job))
        return found

    def on_tables(self, tables: dict[str, str]) -> tuple[Record, tuple[str, ...]]:
        """What a run on these tables is given, and what it depends on."""
        return {"tables": tables}, tuple(
            part for name, source in tables.items() for part in (name, *self._identities[source])
        )

    def jobs(
        self,
        arms: list[Arm],
        function: Callable[..., list[Record]] = runs.scores_run,
        tables: dict[str, str] | None = None,
        **settings: object,
    ) -> list[Job]:
        """One measurement of each arm's models, by default on every table of ``eval/``."""
        resources, depends = self.on_tables(self.data.scored if tables is None else tables)
        jobs = []
        for labels, training in self.models(arms):
            given = resources | {"model": training.resources["folder"]}
            jobs.append(
                Job(function, settings, given, (training.key, *depends), labels, (training,))
            )
        return jobs

    def rival(self, name: str, **settings: object) -> Job:
        """A classical model's scores on every table of ``eval/``."""
        resources, depends = self.on_tables(self.data.scored)
        return Job(runs.rival_run, settings | {"rival": name}, resources, depends, {"model": name})

    def singles(self, repeats: tuple[str, ...] = ()) -> list[Arm]:
        """One arm per table. Those in ``repeats``, or their stand-ins, are repeated."""
        data = self.data
        repeated = data.chosen(repeats[: 1 if self.setup.quick else None])
        return [
            Arm({"model": name, "strength": data.strength(name)}, name, repeated=name in repeated)
            for name in data.singles()
        ]

    def described(self) -> list[Job]:
        """The properties of each single table."""
        sources = {name: self.data.pretrain[name] for name in self.data.singles()}
        return [
            Job(
                runs.properties_run, {}, {"source": source}, table_identity(source), {"model": name}
            )
            for name, source in sources.items()
        ]
