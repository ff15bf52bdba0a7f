"""The study of Hu and Ghelichi (arXiv 2607.17962), and the experiments that it left open."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from tabscope.lab.studies.sections import Section
from tabscope.lab.studies.study import Study
from tabscope.lab.studies.topology import distance_page, grids
from tabscope.lab.studies.topology import extension_pages as added
from tabscope.lab.studies.topology import paper_pages as paper


def _suite(name: str, title: str, sections: Callable[[pd.DataFrame], list[Section]]) -> Study:
    grid, tasks = partial(grids.suite, name), partial(grids.tasks_of, name)
    return Study(name, title, grid, sections, task_jobs=tasks)


STUDIES = (
    _suite("main", "Six families at levels 0 to 5", paper.main),
    _suite("extreme", "Six families at levels 6 to 8", paper.extreme),
    _suite("circle", "The circle, with 300 query rows", partial(paper.circle, "circle")),
    _suite("half", "The circle, with 2,500 query rows", partial(paper.circle, "half")),
    _suite("large", "The circle, with 5,000 query rows", partial(paper.circle, "large")),
    Study("scopes", "Three scopes against input noise", grids.scopes, paper.scopes),
    Study("finetune", "Before and after fine-tuning", grids.finetune, paper.finetune),
    Study(
        "confounds",
        "What else explains the correlations?",
        grids.confounds,
        added.confounds,
        task_jobs=partial(grids.tasks_of, "confounds"),
    ),
    Study("sensitivity", "Other ways to build the complexes", grids.sensitivity, added.sensitivity),
    Study("attention-topology", "The zigzag of attention", grids.attention, added.attention),
    Study(
        "unattended-rows", "What the loops of attention count", grids.unattended, added.unattended
    ),
    Study(
        "oracle-distance",
        "Does topology follow a model's distance from the oracle?",
        grids.distance,
        distance_page.sections,
    ),
    Study(
        "real-tables",
        "Descriptors against error on real tables",
        grids.real_tables,
        added.real_tables,
    ),
)
