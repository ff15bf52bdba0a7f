"""Every study, by name."""

from tabscope.core.errors import InputError, quoted
from tabscope.lab.studies import backtest, generalisation, monitoring, topology
from tabscope.lab.studies.study import Study

STUDIES = {
    study.name: study
    for study in (backtest.STUDY, monitoring.STUDY, *topology.STUDIES, *generalisation.STUDIES)
}


def find_study(name: str) -> Study:
    """The study of this name."""
    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}. Choose from {quoted(STUDIES, most=30)}.")
    return STUDIES[name]
