import errno
import io
import json
import os
import socket
import subprocess
import sys

import pandas as pd
import pytest
import typer

import tabscope
from tabscope.cli import app, main


def test_the_demo(run, penguins, tmp_path):
    outputs = ("--html", tmp_path / "r.html", "--json", tmp_path / "a.json")
    status, printed, _ = run("audit", penguins, "--target", "species", *outputs)
    assert (status, printed.split()[0]) == (0, "RELIABLE")
    assert (
        json.loads((tmp_path / "a.json").read_text())
        == tabscope.audit(penguins, "species").to_dict()
    )
    page = (tmp_path / "r.html").read_text()
    assert page.index("<h1>Reliable") < page.index("How wrong") < page.index("Barcode")


def test_fail_on(run, penguins):
    degraded = ("audit", penguins, "--target", "sex", "--max-error", 0.01, "--fail-on")
    assert (run(*degraded, "degraded")[0], run(*degraded, "unreliable")[0]) == (3, 0)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (None, [], "t.csv does not exist"),
        (
            lambda t: t,
            ["--target", "defualt"],
            "no column 'defualt' (the target). Did you mean 'default'?",
        ),
        (lambda t: t.assign(default="no"), [], "only the class 'no'"),
        (lambda t: t[:6], [], "6 rows, which is too few"),
        (lambda t: t[["default"]], [], "no column to predict from"),
        (lambda t: t, ["--ignore", "nope"], "no column 'nope'"),
        (lambda t: t, ["--ignore", "default"], "is the target"),
        (lambda t: t, ["--model", "tabpfn:nowhere.ckpt"], "not a file"),
        (lambda t: t, ["--k", "0"], "k must be"),
        (lambda t: t, ["--positive", "maybe"], "not among the classes"),
        (lambda t: t, ["--time", "region"], "needs a date or a number"),
        (lambda t: t, ["--json", "missing/a.json"], "does not exist"),
        (lambda t: t, ["--json", "t.csv"], "is also an input"),
        (lambda t: t, ["--json", "r.html"], "is also another output"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(
    run, loans, tmp_path, monkeypatch, change, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.html").write_text("earlier")
    if change:
        change(loans(60)).to_csv("t.csv", index=False)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, printed, errors = run(
        "audit", "t.csv", "--target", "default", "--html", "r.html", *arguments
    )
    assert (status, printed, errors.count("Error: ")) == (2, "", 1)
    assert message in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_leaves_earlier_output_whole(run, penguins, tmp_path, monkeypatch):
    (tmp_path / "r.html").write_text("earlier")
    outcomes = iter([None, OSError(28, "No space left on device")])

    def fsync(_):
        if error := next(outcomes):
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    outputs = ("--html", tmp_path / "r.html", "--json", tmp_path / "a.json")
    status, _, errors = run("audit", penguins, "--target", "species", *outputs)
    assert (status, "a.json: No space left" in errors) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"r.html": "earlier"}


def test_ctrl_c_leaves_earlier_output_whole(run, penguins, tmp_path, monkeypatch):
    (tmp_path / "r.html").write_text("earlier")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert run("audit", penguins, "--target", "species", "--html", tmp_path / "r.html")[0] == 130
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"r.html": "earlier"}


def test_the_everyday_commands_use_no_network(run, penguins, tmp_path, monkeypatch):
    for name in ("getaddrinfo", "socket"):
        monkeypatch.setattr(socket, name, lambda *_: pytest.fail("used the network"))
    page, target = ("--html", tmp_path / "r.html"), ("--target", "sex")
    assert run("audit", penguins, *target, *page)[0] == 0
    assert run("monitor", penguins, penguins, *target, *page)[0] == 0
    assert run("pretrain", penguins, "--out", tmp_path / "m", "--steps", 1, "--size", 1)[0] == 0


def test_users_text_stays_text(run, loans, tmp_path):
    nasty = "<script>[bold]$x^$\x1b[31m"
    table = loans(120).rename(columns={"income": nasty}).assign(ref=[f"=1+{i}" for i in range(120)])
    table = table.replace({"yes": "=cmd()", "no": "-1", "North": nasty})
    table.to_csv(path := tmp_path / "t.csv", index=False)
    table.assign(**{nasty: 0}).to_csv(query := tmp_path / "q.csv", index=False)
    common = (path, "--target", "default", "--id", "ref")
    pages = tmp_path / "audit.html", tmp_path / "monitor.html"
    printed = run("audit", *common, "--query", query, "--segment", "region", "--html", pages[0])[1]
    printed += run("monitor", *common, query, "--window", 60, "--html", pages[1])[1]
    assert "<script>[bold]$x^$" in printed
    assert "\x1b" not in printed
    for page in (page.read_text() for page in pages):
        assert "&lt;script&gt;[bold]$x^$" in page
        assert "<script" not in page
        assert "\x1b" not in page
    run("predict", *common, "--query", path, "--out", tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv", dtype=str)
    assert (written["id"][0], set(written["prediction"])) == ("'=1+0", {"'=cmd()", "-1"})


def printed_in(encoding, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code == 0
    stream.flush()
    return stream.buffer.getvalue()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_what_the_outputs_encoding_lacks_is_spelt_out(loans, tmp_path, monkeypatch, encoding):
    loans(80).rename(columns={"default": "違約"}).to_csv(path := tmp_path / "表.csv", index=False)
    assert rb"\u9055\u7d04" in printed_in(encoding, monkeypatch, "audit", path, "--target", "違約")
    assert rb"\u8868" in printed_in(encoding, monkeypatch, "inspect-corpus", path)
    for command in typer.main.get_command(app).commands:
        assert b"Usage" in printed_in(encoding, monkeypatch, command, "--help")


def test_a_closed_pipe_changes_neither_the_work_nor_the_status(run, penguins, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        degraded = ("--target", "sex", "--max-error", 0.01, "--fail-on", "degraded")
        assert run("audit", penguins, *degraded)[0] == 3


@pytest.mark.parametrize(
    "command",
    [
        "monitor labelled.csv week1.csv --target default --state kept",
        "audit labelled.csv --target default --json kept/audit.json",
        "pretrain labelled.csv --out kept --steps 1",
        "study main --preset quick --out kept",
        "evaluate labelled.csv --runs kept",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_read_only_folder_is_named_before_the_work(run, stored, monkeypatch, command):
    (kept := stored / "kept").mkdir()
    opened = os.open

    def refusing(path, flags, *rest, **named):  # permissions do not bind root, who may run this
        if flags & (os.O_WRONLY | os.O_RDWR) and (stored / path).is_relative_to(kept):
            raise OSError(errno.EROFS, "Read-only file system")
        return opened(path, flags, *rest, **named)

    monkeypatch.setattr(os, "open", refusing)
    status, _, said = run(*command.split())
    assert (status, said.endswith("kept: Read-only file system.\n")) == (2, True)
    assert list(kept.iterdir()) == []


def test_importing_and_asking_for_help_load_nothing_heavy():
    program = (
        "import sys, tabscope.cli\n"
        "try: tabscope.cli.main(['audit', '--help'])\n"
        "except SystemExit: print(sorted({'torch', 'numba', 'pandas'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("[]\n")
