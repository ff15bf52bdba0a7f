"""A text that is cut into small blocks and batches reads as it does in one."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from tabscope import InputError, read_table
from tabscope.tables import ReadOptions, blocks, delimited, load
from tabscope.tables.sources import base, open_source


def awkward_text(seed):
    """Bytes as people save them, with one fault at most, and the options to read them with."""
    rng = np.random.default_rng(seed)

    def now_and_then(chance=0.25):
        return rng.random() < chance

    def somewhere():
        return int(rng.integers(1, len(lines)))

    def line(cells):
        text = io.StringIO()
        csv.writer(text, delimiter=separator, quoting=quoting).writerow(cells)
        return text.getvalue()[:-2]

    separator = rng.choice(list(",,;\t| "))
    quoting = csv.QUOTE_ALL if now_and_then() else csv.QUOTE_MINIMAL
    words = ["a", "b c", "Oslo", "d"]
    if separator != " " and now_and_then(0.6):
        words += ['x"y', f"p{separator}q", "two\nlines", "r\r\ns", " lead", ""]
    count = int(rng.integers(450, 1100))
    amounts = rng.integers(1, 9999, count) / 4
    mark = "," if separator == ";" else "."
    rows = [
        [rng.choice(words), str(amount).replace(".", mark), str(rng.integers(99)), "k"]
        for amount in amounts
    ]
    header = ["city", "price", "count", "kind"]
    if now_and_then():
        rows[rng.integers(count)][0] = rng.choice(["Zürich", "\ufeffodd"])
    if separator != " " and now_and_then():  # a column without a name, which may be empty
        header, rows = [*header, ""], [[*row, ""] for row in rows]
        rows[rng.integers(count)][4] = rng.choice(["", "late"])
    lines = [line(row) for row in rows]
    if now_and_then(0.85):
        if now_and_then():
            lines.insert(0, line(["", "EUR", "pcs", "", *header[4:]]))
        lines.insert(0, line(header))
        for _ in range(rng.choice([0, 0, 3])):
            lines.insert(somewhere(), line(header))
    for _ in range(rng.choice([0, 0, 5, 300])):
        lines.insert(somewhere(), rng.choice(["", separator * 3]))
    if now_and_then():
        lines.insert(somewhere(), separator.join(['5"pipe', "1", "2", "k", *header[4:]]))
    options = {"ragged": rng.choice([None, "pad", "skip"])}
    if now_and_then(0.4):
        for _ in range(rng.choice([1, 12])):
            lines.insert(somewhere(), line(["z", "1", "2", "k", "", "extra"][: rng.choice([2, 6])]))
    elif now_and_then(0.15):
        lines.insert(somewhere(), f'"open{separator}1')
    if now_and_then(0.4):
        total = str(amounts.sum() * rng.choice([1, 1, 2])).replace(".", mark)
        lines.append(line(["Total", total, "", "", *header[4:]]))
    if now_and_then() and separator != " ":
        lines += ["", "Source: the shop", *[""] * rng.choice([0, 900])]
    if now_and_then():
        lines = ["Report", "", *lines]
    ending = rng.choice(["\n", "\n", "\r\n", "\r"])
    text = ending.join(lines) + rng.choice(["", ending, ending + "\x1a"])
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), errors="replace")
    return gzip.compress(data) if now_and_then() else data, options


def outcome(path, options):
    try:
        table = load(path, "t", ReadOptions(**options))
    except InputError as error:
        return str(error)
    cells = table.frame.astype(object).fillna("<gap>").to_dict("split")
    return cells, table.notes, table.named, table.separator


@pytest.fixture
def cut_small(monkeypatch):
    def cut(block=900):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
        monkeypatch.setattr(base, "MOST_BATCH_ROWS", 150)

    return cut


@pytest.mark.parametrize("seed", range(60))
def test_however_a_text_is_cut_it_reads_the_same(tmp_path, cut_small, seed):
    data, options = awkward_text(seed)
    (path := tmp_path / "t.csv").write_bytes(data)
    whole = outcome(path, options)
    cut_small([257, 1001, 3000][seed % 3])
    assert outcome(path, options) == whole


def test_what_only_the_end_of_a_text_shows_holds_for_its_start(tmp_path, cut_small):
    cut_small()
    data = b"word,n\n\xc3\xa9,1\n" + b"a,2\n" * 2000 + b"\xe9,3\nTotal,4004\n"
    (tmp_path / "t.csv").write_bytes(data)
    batches = list(open_source(tmp_path / "t.csv", "t", ReadOptions()).batches())
    assert [batches[0].frame["word"].iloc[0], batches[-1].frame["word"].iloc[-1]] == ["Ã©", "é"]
    assert batches[-1].notes == ("was read without its last row, which holds totals",)


def test_a_late_ragged_line_has_its_number(tmp_path, cut_small):
    cut_small()
    (tmp_path / "t.csv").write_text("a,b\n" + '"x\ny",1\n' * 1500 + "3\n" + "z,2\n" * 500)
    with pytest.raises(InputError, match="line 3002: 1 cell"):
        read_table(tmp_path / "t.csv")


def test_an_open_quote_does_not_swallow_a_long_file(tmp_path, cut_small, monkeypatch):
    cut_small()
    monkeypatch.setattr(blocks, "MOST_ROW_BYTES", 5000)
    (tmp_path / "t.csv").write_text("a,b\n" + "x,1\n" * 500 + '"y,2\n' + "z,3\n" * 9000)
    with pytest.raises(InputError, match=r"line 502: the row runs on.*quotation mark"):
        read_table(tmp_path / "t.csv")


def test_little_of_a_long_text_is_read_to_find_that_it_is_long(tmp_path, cut_small, monkeypatch):
    cut_small()
    monkeypatch.setattr(delimited, "LAYOUT_BYTES", 2000)
    (tmp_path / "t.csv").write_text("a,b\n" + "x,1\n" * 100_000)
    source = open_source(tmp_path / "t.csv", "t", ReadOptions())
    assert source.if_short(500, 10**6) is None
    assert 0 < source.parts[0].share_read < 0.02


def test_text_files_are_one_table_whatever_their_order_of_columns(tmp_path):
    texts = ["a,b\nx,1\n", "", "a,b\n", "b,a\n2,y\n3\n4,z\n", "a,b\nb,a\n"]
    for place, text in enumerate(texts):
        (tmp_path / f"{place}.csv").write_text(text)
    table = load(tmp_path, "t", ReadOptions(ragged="skip"))
    expected = pd.DataFrame({"a": list("xyzb"), "b": list("124a")})
    assert table.frame.to_dict() == expected.to_dict()
    assert table.notes == (f"has 1 ragged line, left out: 3, in {tmp_path / '3.csv'}",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,c\nx,1\n", "2.csv has other columns than .*1.csv: it lacks 'b' and adds 'c'"),
        (b"y,2\nz,3\n", "2.csv has other columns"),
        (b"a;b\nx;1\n", "2.csv has another format or separator"),
        (gzip.compress(b"a,b\nx,1\n")[:-6], "Cannot read .*2.csv"),
        (b"a,b\nx,1\n\0\0\0", "2.csv is not text"),
    ],
)
def test_a_changed_or_corrupt_text_file_is_named(tmp_path, content, message):
    (tmp_path / "1.csv").write_text("a,b\nx,1\n")
    (tmp_path / "2.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)
