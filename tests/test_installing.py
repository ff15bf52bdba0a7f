"""The package as users get it: installed with no extra in a fresh environment, outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
AUDIT = "audit penguins.csv --target species --html report.html --json audit.json"
CREDIT = "credit/labelled.csv --target default --id loan_id"

# All that the light install does from Python. It prints the heavy packages that were imported.
LIGHT_WORK = """
import pickle, sys
from sklearn.ensemble import RandomForestClassifier
import tabscope

table = tabscope.read_table("penguins.csv").dropna().sample(frac=1, random_state=0)
numbers = table.drop(columns=["island", "sex"])
x = numbers.drop(columns="species")
own = tabscope.audit(numbers[:200], "species", x[200:], model=RandomForestClassifier(10))
own.write_html("own.html")
scored = table.assign(guess=table["flipper_length_mm"] * 50 - 5800)
tabscope.audit(scored[:200], "body_mass_g", scored[200:], predictions="guess").write_html("stored.html")
fitted = pickle.loads(pickle.dumps(tabscope.Classifier().fit(x[:200], table["species"][:200])))
assert fitted.score(x[200:], table["species"][200:]) > 0.9
for scope, points in (("query", len(table) - 200), ("context_label", 200)):
    trace = tabscope.trace(table[:200], "species", table[200:], scope=scope, attention="rows")
    assert trace.states.shape == (8, points, 128)
    assert len(tabscope.topology.zigzag(trace.states).birth)
print(sorted({"torch", "matplotlib"} & sys.modules.keys()))
"""


@dataclass
class Install:
    """An environment, and a folder of examples to work in."""

    environment: Path
    work: Path

    @classmethod
    def of(cls, source, folder):
        venv.create(folder / "environment", symlinks=True, with_pip=True)
        install = cls(folder / "environment", shutil.copytree(ROOT / "examples", folder / "work"))
        install.run("pip", "install", "--quiet", source)
        return install

    def run(self, program, *arguments, status=0, **variables):
        ours = ("PYTHONPATH", "NUMBA_CACHE_DIR")
        inherited = {name: value for name, value in os.environ.items() if name not in ours}
        done = subprocess.run(
            [self.environment / "bin" / program, *arguments],
            cwd=self.work,
            env=inherited | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    def tabscope(self, command, **options):
        return self.run("tabscope", *command.split(), **options)

    def assert_audited(self):
        audit = json.loads((self.work / "audit.json").read_text())
        versions = audit["provenance"]["versions"]
        assert audit["estimate"]["method"] == "blend"
        assert ("onnxruntime" in versions, "torch" in versions) == (True, False)
        assert "<h1>Reliable</h1>" in (self.work / "report.html").read_text()


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return Install.of(next(folder.glob("*.whl")), folder)


def test_the_install_is_small_and_has_neither_torch_nor_matplotlib(light):
    listed = json.loads(light.run("pip", "list", "--format", "json").stdout)
    assert not {"torch", "matplotlib"} & {package["name"] for package in listed}
    assert sum(path.lstat().st_size for path in light.environment.rglob("*")) < 1e9
    assert list(light.environment.rglob("tabscope/py.typed"))


def test_it_audits_and_says_that_it_is_compiling(light):
    for cached in light.environment.rglob("*.nbi"):
        cached.unlink()
    assert "Compiling" in light.tabscope(AUDIT).stderr
    light.assert_audited()
    assert list(light.environment.rglob("*.nbi"))


def test_it_monitors(light):
    weeks = "credit/week1.csv credit/week4.csv --labels credit/outcomes.csv"
    light.tabscope(f"monitor {CREDIT} {weeks} --html timeline.html --json timeline.json")
    assert len(json.loads((light.work / "timeline.json").read_text())["windows"]) == 2
    assert "<svg" in (light.work / "timeline.html").read_text()


def test_it_predicts_with_builtin_and_with_a_folder_of_any_release(light):
    for model in ("builtin", *sorted(ROOT.glob("tests/data/stored/*/training-run"))):
        command = f"predict {CREDIT} --query credit/applicants.csv --out out.csv --model"
        light.run("tabscope", *command.split(), model)
        assert len((light.work / "out.csv").read_text().splitlines()) == 201
        (light.work / "out.csv").unlink()


def test_it_takes_estimators_and_stored_predictions_and_traces(light):
    assert light.run("python", "-c", LIGHT_WORK).stdout == "[]\n"


def test_that_work_imports_neither_torch_nor_matplotlib_where_they_are_installed(
    tmp_path, penguins
):
    shutil.copy(penguins, tmp_path)
    no_gpu = "from tabscope.models import devices; devices._DRIVERS = ()"
    program = [sys.executable, "-c", no_gpu + LIGHT_WORK]
    assert subprocess.check_output(program, cwd=tmp_path, text=True) == "[]\n"


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        (f"audit {CREDIT} --device cuda", "lab"),
        (f"audit {CREDIT} --model builtin-cell", "tabpfn"),
        (f"audit {CREDIT} --model tabicl", "tabicl"),
        ("pretrain penguins.csv --out run", "lab"),
        ("study main --out study", "lab"),
        (f"monitor {CREDIT} --notify json://127.0.0.1:9/never-sent", "notify"),
        (f"monitor {CREDIT} --prometheus model.prom", "prometheus"),
    ],
)
def test_whatever_needs_an_extra_says_so_in_one_line(light, command, extra):
    said = light.tabscope(command, status=2).stderr.splitlines()
    assert len(said) == 1
    assert f"pip install 'tabscope[{extra}]'" in said[0]


def test_the_guide_to_production_runs_with_its_two_extras(light, webhook):
    guide = (ROOT / "docs" / "production.md").read_text()
    (extras,) = re.findall(r"pip install '\.(\[.*?\])'", guide)
    light.run("pip", "install", "--quiet", f"{next(light.work.parent.glob('*.whl'))}{extras}")
    (light.work / "examples").symlink_to(".")
    script = "".join(re.findall(r"(?s)```bash\n(.*?)```", guide))
    variables = {
        "PATH": f"{light.environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "TABSCOPE_NOTIFY": f"json://{webhook.address}/hook",
    }
    printed = light.run(shutil.which("bash"), "-ec", script, **variables).stdout
    for block in re.findall(r"(?s)```console\n(.*?)```", guide):
        assert " ".join(block.split()) in " ".join(printed.split())
    assert [own["title"] for own in webhook.received] == ["Performance alarm: loans, Mar 2026"]
    figures = (light.work / "production" / "loans.prom").read_text()
    for name in re.findall(r"tabscope_\w+", guide):
        assert f'\n{name}{{monitor="loans"}} ' in figures


@pytest.mark.slow
def test_an_install_from_git_audits_even_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "a file").touch()
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "a file" / "cache"),
    }
    install = Install.of(f"git+{ROOT.as_uri()}", tmp_path)
    assert "Compiling" in install.tabscope(AUDIT, **nowhere).stderr
    install.assert_audited()
    assert not list(tmp_path.rglob("*.nbi"))
