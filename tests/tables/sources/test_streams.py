"""What can be read only once: Arrow streams, standard input and pipes."""

import os
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tabscope import InputError, read_table
from tabscope.tables import ReadOptions, load
from tabscope.tables.sources import open_source

pytestmark = pytest.mark.usefixtures("small_batches")
TABLE = pa.table({"x": np.arange(300) / 2, "n": [*range(299), None], "w": ["a", "b", None] * 100})


class Once:
    def __init__(self, batches):
        self.batches, self.calls = batches, 0

    def __arrow_c_stream__(self, requested_schema=None):
        self.calls += 1
        return pa.RecordBatchReader.from_batches(TABLE.schema, self.batches).__arrow_c_stream__()


@pytest.mark.parametrize("rows", [7, 300])
def test_a_stream_is_read_once_and_its_copy_goes_with_the_source(spools, rows):
    stream = Once(iter(TABLE.to_batches(rows)))
    source = open_source(stream, "the query", ReadOptions())
    assert [len(batch.frame) for batch in source.batches(["x"])] == [64, 64, 64, 64, 44]
    assert source.take(np.array([0, 298])).frame["n"].tolist() == [0, 298]
    whole = source.whole()
    pd.testing.assert_frame_equal(whole.original, TABLE.to_pandas())
    assert (stream.calls, len(list(spools.iterdir()))) == (1, 1)
    del source
    assert list(spools.iterdir()) == []


def test_a_stream_that_fails_is_an_error_and_leaves_no_copy(spools):
    def failing():
        yield from TABLE.to_batches(100)
        raise OSError("the line broke")

    with pytest.raises(InputError, match=r"Cannot read the table.*the line broke") as raised:
        read_table(Once(failing()))
    assert raised.traceback and list(spools.iterdir()) == []
    with pytest.raises(InputError, match="no rows of data"):
        read_table(Once([]))


def test_frames_are_not_taken_as_streams():
    frame = TABLE.to_pandas()
    assert load(frame, "t").original is frame
    table = load(pl.from_arrow(TABLE), "t")
    assert isinstance(table.as_given(table.original), pl.DataFrame)


def test_a_pipe_can_be_read_twice(tmp_path, spools):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=TABLE.to_pandas().to_csv, args=[pipe], kwargs={"index": False})
    writer.start()
    source = open_source(pipe, "the query", ReadOptions())
    writer.join()
    assert [sum(len(batch.frame) for batch in source.batches()) for _ in "12"] == [300, 300]
    del source
    assert list(spools.iterdir()) == []
