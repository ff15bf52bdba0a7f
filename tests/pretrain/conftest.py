import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def make_table():
    def make(seed=0, rows=300, columns=8):
        rng = np.random.default_rng(seed)
        values = rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1))
        return (
            pd.DataFrame(values)
            .add_prefix(f"t{seed}_")
            .assign(kind=np.where(values[:, 0] > 0, "a", "b"))
        )

    return make
