import numpy as np
import pandas as pd
import pytest

from tabscope import InputError
from tabscope.tables import Preparation, Target, load
from tabscope.tables.conventions import numbers_of


def table(**columns):
    return load(pd.DataFrame(columns), "the table")


def test_kinds_and_what_is_left_out():
    rows = np.arange(40)
    context = table(
        amount=[f"{v / 7:.2f}" for v in rows],
        colour=["red", "Blue"] * 20,
        when=pd.date_range("2024-01-01", periods=40),
        serial=rows[::-1] + 1000,
        code=[f"X{v}" for v in rows],
        remark=[f"the customer called {v} times" for v in rows],
        same=1,
        nothing=None,
        flag=rows % 3 == 0,
    )
    found = {
        r["name"]: (r["kind"], r["used"], r["note"][:13])
        for r in Preparation.fit(context).records()
    }
    assert found == {
        "amount": ("number", True, ""),
        "colour": ("category", True, "2 values"),
        "when": ("date", True, "used as time,"),
        "serial": ("number", False, "an identifier"),
        "code": ("text", False, "an identifier"),
        "remark": ("text", False, "free text"),
        "same": ("number", False, "constant"),
        "nothing": ("category", False, "empty in the "),
        "flag": ("category", True, "2 values"),
    }


def test_the_context_decides_and_the_query_follows():
    preparation = Preparation.fit(table(net_pay=[1.5, 2, 3], grade=["Yes", "1", "no"]))
    query = table(
        extra=0, GRADE=["yes ", "1.0", "maybe", "NA"], **{"Net Pay": ["4", "oops", "inf", ""]}
    )
    encoded = preparation.encode(query)
    np.testing.assert_array_equal(
        encoded.x.T, [[4, np.nan, np.nan, np.nan], [2, 0, np.nan, np.nan]]
    )
    assert encoded.flags == [
        {"code": "unparsed", "columns": ["net_pay"], "rows": [1, 2]},
        {"code": "unseen_category", "columns": ["grade"], "rows": [2]},
    ]
    with pytest.raises(InputError, match="lacks the context's 'grade'"):
        preparation.encode(table(net_pay=[1]))


def test_the_contexts_date_order_settles_the_querys():
    preparation = Preparation.fit(table(when=["25/03/2024", "01/04/2024"]))
    seconds = preparation.encode(table(when=["01/02/2024"])).x[0, 0]
    assert pd.Timestamp(seconds, unit="s") == pd.Timestamp(2024, 2, 1)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Yes", "yes ", "Yes", "No", "?"], ["No", "Yes"]),
        (["None", "Mild", "None"], ["Mild", "None"]),
        ([10, 9, 10.0], ["9", "10"]),
        ([True, False], ["False", "True"]),
        ([0.5, 1.5, 2.25], []),
        (list(range(11)), []),
    ],
)
def test_the_task_follows_from_the_target(labels, classes):
    target = Target.fit(table(y=labels), "y")
    assert (target.classes, target.task) == (classes, "classification" if classes else "regression")


def test_labels_are_matched_however_they_are_saved():
    target = Target.fit(table(y=[0, 1]), "y")
    np.testing.assert_array_equal(
        target.encode(table(y=["1.0", "0", "2", "", "x"])), [1, 0, -1, np.nan, -1]
    )


def test_targets_that_cannot_be_learnt():
    with pytest.raises(InputError, match="only the class 'a'"):
        Target.fit(table(y=["a", "a"]), "y")
    with pytest.raises(InputError, match="does not hold numbers"):
        Target.fit(table(y=["a", "b"]), "y", "regression")
    with pytest.raises(InputError, match="limit is 200 classes"):
        Target.fit(table(y=[f"c{i}" for i in range(201)] * 2), "y")
    with pytest.raises(InputError, match="differs in nearly every row"):
        Target.fit(table(y=pd.date_range("2024", periods=50)), "y")
    with pytest.raises(InputError, match="beyond 1e30"):
        Target.fit(table(y=[0.5, 1.5, 1e200]), "y")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("(1.50)", -1.5),
        ("1.50-", -1.5),
        ("\u22121.5", -1.5),
        ("\uff11\uff12", 12),
        ("12,34,567.5", 1234567.5),
        ("1'234.5", 1234.5),
        ("12.5 %", 0.125),
        ("1.5E+3", 1500),
        ("#DIV/0!", np.nan),
    ],
)
def test_numbers_as_people_write_them(written, value):
    np.testing.assert_array_equal(numbers_of(table(x=["0.5", written]), "x").values, [0.5, value])


def test_measurements_among_a_few_words_stay_numbers():
    context = table(x=[f"{v / 3:.2f}" for v in range(30)] + ["refused"] * 10)
    preparation = Preparation.fit(context)
    assert preparation.columns[0].kind == "number"
    assert preparation.encode(context).flags[0]["rows"] == list(range(30, 40))
