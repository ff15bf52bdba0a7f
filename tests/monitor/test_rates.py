"""Seeded simulations of how often the monitor alarms."""

import numpy as np
from scipy import stats

from tabscope.estimation.basis import Basis
from tabscope.models import load_model
from tabscope.models.conditioning import InContext
from tabscope.models.inputs import Prepared
from tabscope.monitor import alarm
from tabscope.tables import load


def test_false_alarms_agree_with_the_stated_rate(loans):
    model, p_values = load_model("builtin"), []
    for seed in range(40):
        branch = np.random.default_rng(seed).zipf(1.5, 550).astype(str)  # many are never seen again
        table = load(loans(550, seed).assign(branch=np.char.add("b", branch)), "the stream")
        prepared = Prepared.of(table.take(np.arange(150)), "default", None, {})
        basis, rng = Basis.of(InContext(model), prepared.context, seed), np.random.default_rng(seed)
        windows = np.split(prepared.preparation.encode(table).x[150:], 10)
        p_values += [
            alarm.examine(basis, basis.context.query(x), 0.05, rng).p_value for x in windows
        ]
    for rate in (0.05, 0.2):
        assert stats.binomtest(int(np.sum(np.array(p_values) <= rate)), 400, rate).pvalue > 0.01
