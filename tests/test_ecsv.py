"""Streamed ECSV gives what astropy's reader gives."""

import gzip

import numpy as np
import pytest
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time
from hypothesis import given, settings
from hypothesis import strategies as st

from cubanz import CubanzError
from cubanz.io import text
from cubanz.io.ecsv import EcsvSource
from cubanz.io.files import open_source
from cubanz.io.source import MemorySource, joined
from cubanz.io.values import as_floats, as_utf8

HEADER = "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: id, datatype: int64}\n# - {name: g, datatype: float32}\nid g\n"


def assert_as_astropy(path, block=40):
    """Returns the number of chunks."""
    whole = MemorySource(Table.read(path, format="ascii.ecsv"))
    source = open_source(path)
    assert isinstance(source, EcsvSource) and source.fields == whole.fields
    expected = {name: as_utf8(column) for name, column in next(whole.chunks(whole.names)).items()}
    numeric = [name for name, column in expected.items() if column.dtype.kind != "S"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        chunks = list(source.chunks(source.names, source.names))
        numbers = joined(list(source.chunks(numeric)))
    assert source.rows == whole.rows
    for name, found in joined(chunks).items():
        assert len({(type(chunk[name]), chunk[name].dtype) for chunk in chunks}) == 1
        assert repr(found.tolist()) == repr(expected[name].tolist())
    for name in numeric:
        assert chunks[0][name].dtype == expected[name].dtype
        np.testing.assert_array_equal(*(as_floats(side[name], name, np.float64) for side in (numbers, expected)))
    return len(chunks)


@pytest.mark.parametrize("kind", [Table, QTable])
@pytest.mark.parametrize("delimiter", [" ", ","])
def test_types_units_masks_and_vectors(tmp_path, kind, delimiter):
    last = [False, False, True]
    table = kind({"name": ["%a b", "--", 'é "x",\ny'], "id": [2**63 - 1, -1, 2**53 + 1], "good": [True, False, True]})
    table["big"] = MaskedColumn(np.uint64([2**64 - 1, 0, 1]), mask=last)
    table["g"] = MaskedColumn(np.float32([0.1, np.nan, 3]), mask=last, unit="nJy", description="A flux")
    table["note"] = MaskedColumn(["007", "nan", "x"], mask=last)
    table["flux"] = [[1.5, np.nan], [np.inf, -np.inf], [1e-300, 0]]
    table["cube"] = MaskedColumn(np.arange(12).reshape(3, 2, 2) + 2**60, mask=np.arange(12).reshape(3, 2, 2) == 9)
    table["seen"] = [[True, False]] * 3
    table.write(tmp_path / "a.ecsv", delimiter=delimiter)
    (tmp_path / "a.ecsv.gz").write_bytes(gzip.compress((tmp_path / "a.ecsv").read_bytes()))
    assert assert_as_astropy(tmp_path / "a.ecsv") == assert_as_astropy(tmp_path / "a.ecsv.gz") == 3


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(width=32), st.text('a ,"#%-é\t', max_size=5)), min_size=1, max_size=8),
    st.sampled_from(" ,"),
)
def test_any_text_and_floats(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("ecsv") / "a.ecsv"
    Table(rows=rows, names=["x", "text"], dtype=["f4", "U5"]).write(path, delimiter=delimiter)
    assert_as_astropy(path, block=10)


@pytest.mark.parametrize("body", ["", "1 2", '  +1    2.5 \n\n# a "remark\n2 ""\r\n3 1e3\n', "1 2\n#3 4\n"])
def test_rows_written_by_hand(tmp_path, body):
    (tmp_path / "a.ecsv").write_text(HEADER + body)
    assert_as_astropy(tmp_path / "a.ecsv")


@pytest.mark.parametrize(
    ("row", "message"),
    [("3", "1 values for 2"), ("3 ", "1 values for 2"), ("3 x", "g holds .* not float32"), ("3.5 1", "not int64")],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    (tmp_path / "a.ecsv").write_text(f"{HEADER}1 2\n{row}\n")
    with pytest.raises(CubanzError, match=message):
        list(open_source(tmp_path / "a.ecsv").chunks(["id", "g"]))


def test_columns_that_only_astropy_builds_are_read_whole(tmp_path):
    table = Table({"g": MaskedColumn([1, 2], mask=[False, True]), "when": Time([6e4, 6.1e4], format="mjd")})
    table.write(tmp_path / "a.ecsv", serialize_method={"g": "data_mask"})
    source = open_source(tmp_path / "a.ecsv")
    assert source.names == ["g", "when"] and next(source.chunks(["g"], ["g"]))["g"].tolist() == [1, None]
