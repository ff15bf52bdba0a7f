"""The study of Shaheen et al. (arXiv 2608.17957), and related questions about pre-training."""

from tabscope.lab.studies.generalisation import (
    corpus_pages,
    grids,
    mechanism_pages,
    non_tabular,
    table_pages,
    variant_pages,
)
from tabscope.lab.studies.study import Study

_SELF_TRAINED = (
    ("single-table", "Pre-training on one table", grids.single_table, table_pages.single_table),
    (
        "universality",
        "Is a good table good for everything?",
        grids.universality,
        table_pages.universality,
    ),
    (
        "features-vs-rows",
        "Columns against rows",
        grids.features_vs_rows,
        table_pages.features_vs_rows,
    ),
    ("task-count", "The number of distinct tasks", grids.task_count, table_pages.task_count),
    ("corpus", "Cleaning columns and filtering tables", grids.corpus, corpus_pages.corpus),
    ("retrieval", "Does retrieval explain transfer?", grids.retrieval, mechanism_pages.retrieval),
    ("tied-qk", "One projection for queries and keys", grids.tied_qk, mechanism_pages.tied_qk),
    ("attention", "Do strong models attend alike?", grids.attention, mechanism_pages.attention),
    (
        "topology-of-transfer",
        "Descriptors of strong and weak models",
        grids.topology_of_transfer,
        mechanism_pages.topology_of_transfer,
    ),
    (
        "topology-aware",
        "Pre-training on loops, links, knots and folds",
        grids.topology_aware,
        variant_pages.topology_aware,
    ),
    ("looped", "One block, used again and again", grids.looped, variant_pages.looped),
    (
        "context-diversity",
        "Several environments to a context",
        grids.context_diversity,
        variant_pages.context_diversity,
    ),
)
STUDIES = (
    *(Study(*parts, takes_models=False) for parts in _SELF_TRAINED),
    Study(
        "leaderboard", "Elo at several context sizes", grids.leaderboard, corpus_pages.leaderboard
    ),
    Study("non-tabular", "Digits, words and pictures as rows", non_tabular.grid, non_tabular.page),
)
