"""Whole audits, pinned in ``data/pinned-audits.json``, so that moving code cannot move a result.

After a change that is meant to move one, run this file to pin them again.
"""

import json
from pathlib import Path

import pytest

import tabscope

ROOT = Path(__file__).parents[2]
PINS = ROOT / "tests" / "data" / "pinned-audits.json"
CREDIT = ROOT / "examples" / "credit"
AUDITS = {
    "sound": (CREDIT / "labelled.csv", "default", CREDIT / "applicants.csv"),
    "in thousands": (CREDIT / "labelled.csv", "default", CREDIT / "week4.csv"),
    "three classes": (ROOT / "examples" / "penguins.csv", "species"),
    "regression": (ROOT / "examples" / "penguins.csv", "body_mass_g"),
}


def pinned_part(name):
    """Less what rounding on another CPU may reorder, such as neighbours and ties among rows."""
    data = tabscope.audit(*AUDITS[name]).to_dict()
    kept = ("task", "target", "rows", "columns", "verdict", "baselines", "constant_guess")
    return {key: data[key] for key in kept} | {
        "estimate": {end: data["estimate"][end] for end in ("metric", "value", "low", "high")},
        "challengers": {c["name"]: c["error"] for c in data["challengers"]},
        "observed": data["observed"] and data["observed"]["value"],
        "changed": [c["name"] for c in data["attribution"]["columns"] if c["changed"]],
        "predictions": {key: values[:5] for key, values in data["predictions"].items()},
        "hashes": [data["provenance"][f"{side}_sha256"] for side in ("context", "query")],
    }


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, rel=0.03, abs=0.005) if isinstance(value, float) else value


@pytest.mark.parametrize("name", AUDITS)
def test_an_audit_is_as_it_was_pinned(name):
    assert pinned_part(name) == approximately(json.loads(PINS.read_bytes())[name])


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(pinned_part(name))}" for name in AUDITS)
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
