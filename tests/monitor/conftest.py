import pytest

import tabscope


@pytest.fixture
def monitor(loans):
    return lambda **options: tabscope.Monitor(loans(250), "default", **{"window": 60} | options)


@pytest.fixture
def stream(loans):
    return loans(200, 1).assign(loan=[f"L{i}" for i in range(200)])


@pytest.fixture(scope="session")
def flipped():
    return lambda rows: rows.assign(default=rows["default"].map({"yes": "no", "no": "yes"}))
