"""The study of Hu and Ghelichi (arXiv 2607.17962), and the experiments that it left open."""

from functools import partial

from tabscope.lab.studies.study import Study
from tabscope.lab.studies.topology import distance_page, grids
from tabscope.lab.studies.topology import extension_pages as added
from tabscope.lab.studies.topology import paper_pages as paper

STUDIES = (
    Study("main", "Six families at levels 0 to 5", partial(grids.suite, "main"), paper.main),
    Study(
        "extreme", "Six families at levels 6 to 8", partial(grids.suite, "extreme"), paper.extreme
    ),
    Study("half", "The circle, with 2,500 query rows", partial(grids.suite, "half"), paper.half),
    Study("large", "The circle, with 5,000 query rows", partial(grids.suite, "large"), paper.large),
    Study("scopes", "Three scopes against input noise", grids.scopes, paper.scopes),
    Study("finetune", "Before and after fine-tuning", grids.finetune, paper.finetune),
    Study("confounds", "What else explains the correlations?", grids.confounds, added.confounds),
    Study("sensitivity", "Other ways to build the complexes", grids.sensitivity, added.sensitivity),
    Study("attention-topology", "The zigzag of attention", grids.attention, added.attention),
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
