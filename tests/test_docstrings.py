"""What is public documents each parameter, and its examples run."""

import doctest
import inspect
import re

import pytest

import tabscope
from tabscope import lab, synthetic, topology


def public():
    for module in (tabscope, topology, synthetic, lab):
        for name in module.__all__:
            if callable(found := getattr(module, name)) and found is not tabscope.InputError:
                yield name, found
    for owner in (tabscope.Audit, tabscope.Monitor, tabscope.Classifier, tabscope.Regressor):
        for name, method in inspect.getmembers(owner, inspect.isroutine):
            if name[0] != "_" and method.__module__.startswith("tabscope"):
                yield f"{owner.__name__}.{name}", method


PUBLIC = dict(public())
RESULTS = {"Audit", "Barcode", "Loop", "Task"}  # which users are given, and do not make


@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in RESULTS])
def test_each_parameter_is_documented(name):
    text = PUBLIC[name].__doc__.partition("Example:")[0]
    quoted = re.findall(r"``(\w+)``", text)
    listed = re.findall(r"\w+", " ".join(re.findall(r"(?m)^ +([\w*, \n]+?): ", text)))
    assert set(inspect.signature(PUBLIC[name]).parameters) - {"self", *quoted, *listed} == set()


@pytest.mark.parametrize("name", [n for n, found in PUBLIC.items() if ">>>" in found.__doc__])
def test_the_example_runs(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
