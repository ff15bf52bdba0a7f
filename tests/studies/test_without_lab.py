"""Without the lab's packages, the pages are still drawn, and what needs them says so in one line."""

import subprocess
import sys

import pytest

INSTALL = "pip install 'tabscope[lab]'"
HIDE = """
import sys

class Hidden:
    def find_spec(self, name, *_):
        if name in {packages!r}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Hidden())
"""


def without(packages, code, *arguments, cwd=None):
    command = [sys.executable, "-c", HIDE.format(packages=packages) + code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize(
    ("hidden", "command"),
    [
        (["torch", "matplotlib"], "pretrain . --out run"),
        (["torch", "matplotlib"], "inspect-corpus . --json found.json"),
        (["torch", "matplotlib"], "evaluate . --runs runs"),
        (["torch", "matplotlib"], "calibrate . --out fitted.json"),
        (["torch", "matplotlib"], "study main --out main"),
        (["matplotlib"], "study main --out main --redraw"),
    ],
)
def test_a_command_of_the_lab_names_the_extra_and_writes_nothing(hidden, command, tmp_path):
    done = without(hidden, "from tabscope.cli import main; main()", *command.split(), cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, INSTALL in line) == (2, "", True)
    assert list(tmp_path.iterdir()) == []


def test_a_barcodes_plots_name_the_extra_and_a_notebook_still_gets_its_picture():
    code = """
import numpy as np
from tabscope import InputError, topology

barcode = topology.Barcode(np.array([0]), np.array([0]), np.array([2]), layers=2, max_dim=1)
side_by_side = lambda: topology.plot_side_by_side({"one": barcode})
for draw in (barcode.plot, barcode.plot_betti, barcode.plot_heat_map, side_by_side):
    try:
        draw()
    except InputError as error:
        print(error)
print(barcode._repr_svg_().split()[0])
"""
    *refusals, picture = without(["torch", "matplotlib"], code).stdout.splitlines()
    assert ([INSTALL in line for line in refusals], picture) == ([True] * 4, "<svg")


def test_the_pages_need_no_matplotlib(penguins, tmp_path):
    code = """
import tabscope

tabscope.audit(sys.argv[1], "species").write_html("audit.html")
monitor = tabscope.Monitor(sys.argv[1], "species", window=300)
monitor.update(sys.argv[1])
monitor.write_html("monitor.html")
"""
    done = without(["matplotlib"], code, penguins, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for name in ("audit.html", "monitor.html"):
        assert "<polyline" in (tmp_path / name).read_text(encoding="utf-8")
