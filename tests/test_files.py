"""Every kind of table and file, in and out."""

import csv
import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from sky import assert_same, galaxies

from cubanz import CubanzError, CubanzWarning
from cubanz.io.files import open_source
from cubanz.io.source import Field
from cubanz.io.tables import as_table, empty_columns
from cubanz.io.writers import table_writer, write_table

OUTPUTS = ["fits", "parquet", "hdf5", "h5", "ecsv", "csv"]


def read_back(path):
    """With other programs' readers."""
    if str(path).endswith(".hdf5"):
        with h5py.File(path) as file:
            return Table({name: column[:] for name, column in file.items()}, meta=dict(file.attrs))
    return Table.read(path)


def in_a_group(table, path):
    with h5py.File(path, "w") as file:
        file.update({f"photometry/{name}": table[name] for name in table.colnames} | {"about/depths": [1, 2]})


def in_a_later_hdu(table, path):
    fits.HDUList(
        [fits.PrimaryHDU(), fits.ImageHDU(np.eye(2)), fits.BinTableHDU(Table({"a": [1]})), fits.BinTableHDU(table)]
    ).writeto(path)


def as_ascii_hdu(table, path):
    fits.TableHDU.from_columns(
        [fits.Column(n, "I20" if n == "id" else "D25.17", array=table[n]) for n in table.colnames]
    ).writeto(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(
            (name, lambda table, path: table.write(path))
            for name in ("a.fits", "a.fits.gz", "a.parquet", "a.ecsv", "a.csv")
        ),
        ("a.hdf5", lambda table, path: table.write(path, path="deep/table", serialize_meta=True)),
        ("b.hdf5", in_a_group),
        ("b.fits", in_a_later_hdu),
        ("c.fits", as_ascii_hdu),
        ("a.csv.gz", lambda table, path: table.to_pandas().to_csv(path)),
        *(
            ("a.dat", lambda t, path, f=f: t.write(path, format=f))
            for f in ("votable", "ascii.ipac", "ascii.tab", "ascii.basic")
        ),
        ("a.dat", lambda table, path: table.write(path, format="ascii.commented_header")),
        ("a.dat", lambda table, path: table.write(path, format="ascii.fixed_width_two_line")),
    ],
)
def test_formats_in(model, tmp_path, name, write):
    table = galaxies(50)
    table["mag_u"][3] = np.nan
    write(table, tmp_path / name)
    result = model.predict(tmp_path / name)
    assert_same(result, model.predict(table))
    assert list(result["id"]) == list(table["id"])


@pytest.mark.parametrize(
    "convert",
    [
        QTable,
        Table.as_array,
        Table.to_pandas,
        lambda table: table.to_pandas().convert_dtypes(),
        lambda table: table.to_pandas().convert_dtypes(dtype_backend="pyarrow"),
        lambda table: pa.table(table.to_pandas()),
        lambda table: {name: table[name].tolist() for name in table.colnames},
        lambda table: {name: table[name].astype(table[name].dtype.newbyteorder()) for name in table.colnames},
    ],
)
def test_tables_in(model, convert):
    table = galaxies(50)
    table["mag_u"] = MaskedColumn(table["mag_u"], mask=np.arange(50) == 3)
    table["name"] = [f"é{k}" for k in range(50)]
    result = model.predict(convert(table), keep="name")
    assert_same(result, model.predict(table))
    assert list(result["id"]) == list(table["id"]) and list(result["name"]) == list(table["name"])


CSV = Table.to_pandas(galaxies(12)).to_csv(index=False, lineterminator="\n")
HEAD, BODY = CSV.split("\n", 1)


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "\ufeff" + CSV,
        CSV.replace(",", "\t"),
        CSV.replace(",", "|"),
        CSV.replace(",", ", "),
        CSV.replace(",", "   "),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace("\n", "\n\n"),
        CSV.replace("\n", "\n  \n# a remark, with a comma\n"),
        CSV.replace("\n", "\n" + "," * 13 + "\n"),
        CSV.replace("\n", ",\n"),
        CSV.rstrip(),
        "\n".join(f'{line},"a note,\nin two lines"' if at else line + ",note" for at, line in enumerate(CSV.split())),
        "My galaxies, 2024\n\n" + CSV,
        "Run 7" + "," * 13 + "\n" + CSV,
        "#Table1" + "," * 13 + "\n" + CSV,
        HEAD.upper() + "\n" + BODY,
        "\n".join(",".join(f'"{word}"' for word in line.split(",")) for line in CSV.split()),
        "#" + ";".join(f"F:{name}" for name in HEAD.split(",")) + "\n" + BODY,
        "# 3 fields\n"
        + "".join(f"# {n} {name} words\n" for n, name in enumerate(HEAD.split(","), 1))
        + BODY.replace(",", " "),
        "\n".join([HEAD, " ,deg,deg" + ",mag" * 10 + ", ", ",".join(["---"] * 14), BODY]).replace(",", "\t"),
    ],
    ids=range(22),
)
def test_text_as_people_save_it(model, tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    result = model.predict(tmp_path / "a.txt")
    assert_same(result, model.predict(galaxies(12)))
    assert list(result.columns[0]) == list(galaxies(12)["id"])


def test_without_ids_a_row_of_empty_cells_keeps_its_place(model, tmp_path):
    frame = galaxies(5).to_pandas().filter(like="mag")
    frame.iloc[[0, 2]] = np.nan
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert list(model.predict(tmp_path / "a.csv")["n_bands"]) == [0, 5, 0, 5, 5]


def spoilt(line, change):
    lines = CSV.split()
    lines[line - 1] = change(lines[line - 1])
    return "\n".join(lines).encode()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (spoilt(6, lambda line: line + ",1"), "line 6: 15 values, where other rows have 14"),
        (spoilt(2, lambda line: line.rpartition(",")[0]), "line 2: 13 values"),
        (spoilt(6, lambda line: line.rpartition(",")[0]).replace(b",", b" "), "line 6: 13 values"),
        (spoilt(1, lambda line: line.rpartition(",")[0]), "header has 13 names"),
        (
            spoilt(4, lambda line: ",".join([*line.split(",")[:3], "faint", *line.split(",")[4:]])),
            "line 4: Column mag_u holds 'faint'",
        ),
        (CSV.encode("utf-16"), "UTF-8"),
        (b"PAR1 and no more", "Cannot read"),
        (b"SIMPLE  = and no more", "Cannot read"),
        (gzip.compress(CSV.encode())[:-200], "Cannot read"),
        (b"<VOTABLE><RESOURCE>", "Cannot read"),
        (b"a,b\n1,2\n", "Found no magnitudes.*Columns seen: a, b.*values="),
    ],
    ids=range(12),
)
def test_bad_files(model, tmp_path, contents, message):
    (tmp_path / "a.csv").write_bytes(contents)
    with pytest.raises(CubanzError, match=message):
        model.predict(tmp_path / "a.csv")


def test_a_truncated_fits_file_leaves_no_output(files, run):
    Path("test.fits").write_bytes(Path("test.fits").read_bytes()[:-20_000])
    assert "of its 1,500 rows" in run("predict", "m.cubanz", "test.fits", "-o", "o.fits", status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["m.cubanz", "test.fits"]


def test_several_usable_tables_must_be_told_apart(model, tmp_path):
    fits.HDUList(
        [fits.PrimaryHDU(), fits.BinTableHDU(galaxies(3)), fits.BinTableHDU(galaxies(4), name="DEEP")]
    ).writeto(tmp_path / "a.fits")
    with pytest.raises(CubanzError, match=r"a.fits\[1\], a.fits\[2\]"):
        model.predict(tmp_path / "a.fits")
    assert [len(model.predict(f"{tmp_path}/a.fits[{part}]")) for part in ("1", "deep")] == [3, 4]


@pytest.mark.parametrize("kind", OUTPUTS)
def test_formats_out(files, run, model, test_set, kind):
    run("predict", "m.cubanz", "test.fits", "-o", f"o.{kind}")
    found, expected = read_back(f"o.{kind}"), model.predict(test_set)
    order = sorted if kind == "hdf5" else list  # older h5py lists a file's datasets by name
    assert order(found.colnames) == order(expected.colnames) and list(found["id"]) == list(test_set["id"])
    assert_same(found, expected, expected.colnames[1:])
    assert kind == "csv" or found.meta["MODELSHA"] == model.hash
    assert kind == "csv" or open_source(f"o.{kind}").fields["z_mean"].description == "Mean of p(z)"
    test_set[:0].write("empty.fits")
    run("predict", "m.cubanz", "empty.fits", "-o", f"none.{kind}", "--pdf", "p.hdf5")
    assert order(open_source(f"none.{kind}").names) == order(expected.colnames) and len(read_back(f"none.{kind}")) == 0


@pytest.mark.parametrize("kind", OUTPUTS)
@pytest.mark.parametrize("start", ["csv", "parquet"])
@pytest.mark.parametrize("last", [2**64 - 1, "007", '=é, "a long one"'])
def test_ids_survive_even_if_only_a_late_one_is_odd(files, run, kind, start, last, monkeypatch):
    monkeypatch.setattr("cubanz.io.text.BLOCK_BYTES", 4096)
    monkeypatch.setattr("cubanz.io.arrow.CHUNK_ROWS", 32)
    frame = galaxies(100).to_pandas()
    ids = [*map(type(last), range(99)), last]
    frame["id"] = np.array(ids, "uint64" if isinstance(last, int) else "str")
    frame.to_csv("a.csv", index=False) if start == "csv" else frame.to_parquet("a.parquet")
    run("predict", "m.cubanz", f"a.{start}", "-o", f"o.{kind}")
    if kind == "csv" and str(last).startswith("="):
        ids[-1] = f"'{last}"
    found = next(open_source(f"o.{kind}").chunks(["id"], ["id"]))["id"].tolist()
    assert [value.decode() if isinstance(value, bytes) else value for value in found] == ids[: len(found)]
    if kind != "csv":
        assert list(read_back(f"o.{kind}")["id"]) == ids


@pytest.mark.parametrize("kind", ["fits", "parquet", "ecsv"])
def test_kept_columns_keep_their_types_units_and_blanks(files, run, test_set, kind):
    table = test_set[:4]
    table["Z_PHOT"], table["good"], table["small"] = [1.0, 2, 3, 4], [True, False] * 2, np.uint16([1, 2, 3, 65535])
    table["count"], table["ra"].unit = MaskedColumn([1, 2, 3, 2**62], mask=[0, 1, 0, 0]), "deg"
    table.write("a.fits")
    run("predict", "m.cubanz", "a.fits", "-o", f"o.{kind}", "--keep", "z_phot,good,small,count")
    found = read_back(f"o.{kind}")
    assert list(found["Z_PHOT_input"]) == [1, 2, 3, 4] and found["z_phot"].max() < 1 and found["ra"].unit == "deg"
    assert found["good"].tolist() == [True, False] * 2 and found["small"].tolist() == [1, 2, 3, 65535]
    counts = pq.read_table("o.parquet")["count"].to_pylist() if kind == "parquet" else found["count"].tolist()
    assert counts == [1, None, 3, 2**62]


@pytest.mark.parametrize("kind", OUTPUTS)
def test_vector_columns_and_odd_text_are_written(tmp_path, kind):
    table = Table({"v": np.arange(6.0).reshape(3, 2), "a/b": [1, 2, 3]}, meta={"NOTE": "é'\nEND " * 30})
    write_table(table, tmp_path / f"o.{kind}")
    source = open_source(tmp_path / f"o.{kind}")
    values = np.column_stack(list(next(source.chunks(sorted(source.names, key=lambda name: name[0] != "v"))).values()))
    np.testing.assert_array_equal(values, [[0, 1, 1], [2, 3, 2], [4, 5, 3]])


@pytest.mark.parametrize("kind", ["fits", "parquet", "hdf5", "csv"])
def test_streaming_equals_memory(files, run, model, kind):
    table = galaxies(70_000)
    write_table(table, f"a.{kind}")
    run("predict", "m.cubanz", f"a.{kind}", "-o", f"o.{kind}", "--pdf", "p.hdf5", "--where", "ra < 39")
    assert_same(read_back(f"o.{kind}"), expected := model.predict(table[table["ra"] < 39]))
    with h5py.File("p.hdf5") as file:
        assert len(file["data/means"]) == len(expected) and list(file["ancil/id"][-2:]) == list(expected["id"][-2:])


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("start", ["#N/A", '"#12"', "#12", "!7", "%a", "//b"])
@pytest.mark.parametrize("rows", [[0], [5, 11], range(12)], ids=["first", "later", "all"])
@pytest.mark.parametrize("header", ["", "# "])
def test_a_complete_row_is_data_whatever_it_starts_with(model, tmp_path, separator, start, rows, header):
    cells = [line.split(",") for line in BODY.split()]
    for row in rows:
        cells[row][0] = start
    lines = [header + HEAD.replace(",", separator), *map(separator.join, cells)]
    lines.insert(4, "# seen on 3 nights in 2019")
    (tmp_path / "a.txt").write_text("\n".join(lines))
    result = model.predict(tmp_path / "a.txt")
    assert_same(result, model.predict(galaxies(12)))
    ids = [None if row[0] == "#N/A" else row[0].strip('"') for row in cells]
    assert [value and str(value) for value in result["id"].tolist()] == ids


@pytest.mark.parametrize("notes", [{3: '"a', 9: 'b"'}, {3: '"a', 4: 'b"'}, {3: '"a'}, {2: '5"', 3: '"a', 9: 'b"'}])
@pytest.mark.parametrize("block", [300, 1 << 21])
def test_stray_quotes_are_an_error_that_names_the_line(model, tmp_path, monkeypatch, notes, block):
    monkeypatch.setattr("cubanz.io.text.BLOCK_BYTES", block)
    (tmp_path / "a.csv").write_text("\n".join(f"{line},{notes.get(at, 'note')}" for at, line in enumerate(CSV.split())))
    try:
        assert len(model.predict(tmp_path / "a.csv")) == 12 and block == 300  # the quotes fell in different blocks
    except CubanzError as error:
        assert "line 4: a quotation mark" in str(error)


def test_an_incomplete_row_is_not_taken_for_a_comment(model, tmp_path):
    (tmp_path / "a.csv").write_bytes(spoilt(6, lambda line: "#" + line.rpartition(",")[0]))
    with pytest.raises(CubanzError, match="line 6: 13 values"):
        model.predict(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.parquet", {}), ("a.h5", {"path": "t", "serialize_meta": True}), ("a.fits", {"serialize_method": "data_mask"})],
)
def test_astropy_masks(model, tmp_path, name, options):
    table = galaxies(20)
    table["mag_u"] = MaskedColumn(table["mag_u"], mask=np.arange(20) < 5)
    table["count"] = MaskedColumn(np.arange(20), mask=np.arange(20) == 1)
    table.write(tmp_path / name, **options)
    assert open_source(tmp_path / name).names == table.colnames
    result = model.predict(tmp_path / name, keep="count")
    assert_same(result, model.predict(table))
    assert list(result["n_bands"]) == [4] * 5 + [5] * 15
    assert result["count"].tolist() == table["count"].tolist()


def test_csv_holds_no_formulas(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\tx", "-1d+cmd|a", "-1\n=2"]
    plain = ["-1.5e-3", "+7", "-01:23:45.6", "+12 34 56", "-12d34m56.7s", "+12°34′56″", "a=b", "--", "J12+34"]
    table = Table({"=name": formulas + plain, "x": -np.ones(17)})
    with pytest.warns(CubanzWarning, match="before 9 CSV"):
        write_table(table, tmp_path / "o.csv")
    with (tmp_path / "o.csv").open(encoding="utf-8", newline="") as file:
        names, values = zip(*csv.reader(file), strict=True)
    assert list(names) == [f"'{text}" for text in ["=name", *formulas]] + plain
    assert set(values[1:]) == {"-1"}


LONG_NAMES = ["n" * 90, "n" * 89 + "m"]


@pytest.fixture
def awkward_fits(model, tmp_path):
    table = galaxies(4)
    table.add_columns([[1, 2, 3, 4], [5, 6, 7, 8]], names=LONG_NAMES)
    table["count"] = MaskedColumn(np.uint16([1, 2, 3, 4]), mask=[0, 1, 0, 0], description="Long. " * 40)
    table["good"] = MaskedColumn([True] * 4, mask=[0, 1, 0, 0])
    table["vector"] = np.ones((4, 3))
    table["text"] = ["", "a", "b c", "d"]
    with pytest.warns(CubanzWarning, match="at most 68"):
        write_table(
            model.predict(table, keep=table.colnames, where=" and ".join(["ra > -1"] * 20)), tmp_path / "o.fits"
        )
    return tmp_path / "o.fits"


def test_long_names_in_fits(awkward_fits):
    source = open_source(awkward_fits)
    names = {field.description: name for name, field in source.fields.items()}
    table = Table.read(awkward_fits)
    assert [list(table[names[name]]) for name in LONG_NAMES] == [[1, 2, 3, 4], [5, 6, 7, 8]]


@pytest.mark.skipif(not shutil.which("fitsverify"), reason="needs fitsverify")
def test_fits_output_passes_fitsverify(awkward_fits):
    verdict = subprocess.run(["fitsverify", awkward_fits], capture_output=True, text=True, check=False)
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


def test_a_result_table_behaves_as_one_that_astropy_made():
    table = as_table({"a": np.array([2, 1]), "b": np.ma.masked_equal([3, 4], 4)}, {"a": Field("deg"), "b": Field()}, {})
    table["a"].name = "c"
    table.sort("c")
    table.add_row([5, 6])
    assert {name: table[name].tolist() for name in table.colnames} == {"c": [1, 2, 5], "b": [None, 3, 6]}
    assert table["c"].unit == "deg"


UNITS = ["", "deg", "deg", *["mag(AB)"] * 10, ""]
UNIT_ROW = ",".join(unit or "-" for unit in UNITS)
DASHES = ",".join(["-----"] * 14)


@pytest.mark.parametrize("separator", [",", "\t", "  "])
@pytest.mark.parametrize(
    "lines",
    [
        [HEAD, UNIT_ROW, BODY],
        [HEAD, ",".join(f"[{unit or 1}]" for unit in UNITS), BODY],
        ["# " + HEAD, "# " + UNIT_ROW, BODY],
        ["# " + HEAD, UNIT_ROW, BODY],
        [HEAD, DASHES, UNIT_ROW, BODY],
        [DASHES, HEAD, UNIT_ROW, DASHES, BODY.replace("\n", f"\n{DASHES}\n", 1), "=" * 40],
    ],
    ids=range(6),
)
def test_units_are_read_and_dashes_are_no_galaxy(tmp_path, separator, lines):
    (tmp_path / "a.txt").write_text("\n".join(lines).replace(",", separator))
    source = open_source(tmp_path / "a.txt")
    assert source.names == HEAD.split(",")
    assert [field.unit for field in source.fields.values()] == UNITS
    assert list(next(source.chunks(["id"], ["id"]))["id"]) == list(galaxies(12)["id"])


def rows_of(path, text):
    path.write_text(text)
    source = open_source(path)
    return source.names, len(next(source.chunks(source.names[-1:]))[source.names[-1]])


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("id,Mag U,Mag G,Mag R\n1,20,21,22\n", ["id", "Mag U", "Mag G", "Mag R"], 1),
        ("id  Mag U  Mag G  Mag R\n1 20 21 22\n", ["id", "Mag U", "Mag G", "Mag R"], 1),
        ("#id g r i id\n1 20 21 22 1\n", ["id", "g", "r", "i", "id_2"], 1),
        ("# g r i and errors\n20 21 22 .1 .1 .1\n", [f"col{n}" for n in range(1, 7)], 1),
        ("name,g,r,i\nimage1,,,\nimage2,20,21,22\n", ["name", "g", "r", "i"], 2),
        ("g,r,i\n20,21,22\n--,--,--\n20,21,22\n", ["g", "r", "i"], 3),
    ],
)
def test_names_and_rows_of_small_tables(tmp_path, text, names, rows):
    assert rows_of(tmp_path / "a.txt", text) == (names, rows)


@pytest.mark.parametrize("mark", ["", "#"])
def test_a_header_one_name_short(tmp_path, mark):
    with pytest.raises(CubanzError, match="line 1: the header has 13 names for 14 columns"):
        rows_of(tmp_path / "a.txt", mark + CSV.split(",", 1)[1].replace(",", " "))


@pytest.mark.parametrize("options", [{}, {"format": "table", "data_columns": True}])
@pytest.mark.filterwarnings("ignore:serializing objects")
def test_hdf5_from_pandas(model, tmp_path, options):
    pytest.importorskip("tables", "3.12")
    table = galaxies(70_000)
    frame = table.to_pandas()
    (frame if options else frame.set_index("id")).to_hdf(tmp_path / "a.h5", key="data", **options)
    result = model.predict(tmp_path / "a.h5", where="ra < 31")
    expected = model.predict(table, where="ra < 31")
    assert_same(result, expected)
    assert len(result) and list(result["id"]) == list(expected["id"])


class MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("unpickled"),)


@pytest.mark.filterwarnings("ignore")
def test_nothing_in_a_pandas_file_is_unpickled(tmp_path, monkeypatch):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("tables", "3.12")
    monkeypatch.chdir(tmp_path)
    frame = galaxies(3).to_pandas()
    frame.assign(note=MakesAFolder()).to_hdf("a.h5", key="data")
    frame.to_hdf("b.h5", key="data", format="table")
    for name in ("a.h5", "b.h5"):
        with pytest.raises(CubanzError, match=r"as a pickle.*to_parquet"):
            open_source(name)
    frame[:0].to_hdf("empty.h5", key="data")
    with pytest.raises(CubanzError, match="no rows"):
        open_source("empty.h5")
    with pd.HDFStore("c.h5") as store:
        store["data"] = frame
        store.get_node("data")._v_attrs.note = MakesAFolder()
    assert open_source("c.h5").rows == 3
    assert not Path("unpickled").exists()


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("data").attrs["pandas_type"] = "frame"
    monkeypatch.setitem(sys.modules, "tables.parameters", None)
    with pytest.raises(CubanzError, match="needs the packages pandas and tables"):
        open_source(tmp_path / "a.h5")
    hdu = fits.BinTableHDU(galaxies(3))
    hdu.header["ZTABLE"] = True
    hdu.writeto(tmp_path / "a.fits.fz")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CubanzError, match="needs the program funpack"):
        open_source(tmp_path / "a.fits.fz")


@pytest.mark.skipif(not shutil.which("fpack"), reason="needs fpack")
def test_tables_that_fpack_compressed(run, files, model):
    table = galaxies(500)
    fits.HDUList([fits.PrimaryHDU(np.eye(9, dtype="i2")), fits.BinTableHDU(table)]).writeto("a.fits")
    Path("in [1]").mkdir()
    subprocess.run(["fpack", "-table", "a.fits"], check=True, capture_output=True)
    packed = Path("a.fits.fz").rename("in [1]/a.fits.fz")
    assert fits.getheader(packed, 2)["ZTABLE"]
    run("predict", "m.cubanz", "in [1]", "-o", "out")
    assert_same(Table.read("out/a.fits"), model.predict(table))
    packed.write_bytes(packed.read_bytes()[:-6000])
    with pytest.raises(CubanzError, match="Cannot read"):
        model.predict(packed)


@pytest.mark.parametrize("rows", [1, 3, 8])
def test_empty_columns_keep_their_types_and_do_not_overlap(rows):
    like = {
        "flags": np.zeros(1, "i2"),
        "id": np.zeros(1, ">i8"),
        "z": np.zeros(1, "f4"),
        "name": np.zeros(1, "S3"),
        "flux": np.zeros((1, 2)),
        "masked": np.ma.zeros(1, "i4"),
    }
    columns = empty_columns(like, rows)
    assert list(columns) == list(like) and np.ma.isMaskedArray(columns["masked"])
    for at, column in enumerate(columns.values()):
        column[:] = at
    for at, (name, column) in enumerate(columns.items()):
        assert column.dtype == like[name].dtype.newbyteorder("=") and column.flags.aligned
        assert column.shape == (rows, *like[name].shape[1:]) and (column.astype(int) == at).all()


@pytest.mark.parametrize("kind", ["csv", "ecsv"])
def test_text_written_in_another_thread_is_the_same(tmp_path, kind):
    for threads in (1, 2):
        with table_writer(tmp_path / f"{threads}.{kind}", {"x": Field()}, {}, threads=threads) as write:
            for start in range(0, 5000, 100):
                write({"x": np.arange(start, start + 100) / 7})
    assert (tmp_path / f"1.{kind}").read_bytes() == (tmp_path / f"2.{kind}").read_bytes()


@pytest.mark.parametrize("later_chunks", [0, 2])
def test_a_failure_in_the_writing_thread_leaves_no_file(tmp_path, later_chunks):
    with pytest.raises(pa.ArrowException), table_writer(tmp_path / "o.csv", {"x": Field()}, {}, threads=2) as write:
        for column in [np.ones(2), np.ones(2, complex), *[np.ones(2)] * later_chunks]:
            write({"x": column})
    assert not list(tmp_path.iterdir())
