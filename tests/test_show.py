"""`cubanz show`, `model.show` and `Pdfs.plot`."""

import re
from pathlib import Path

import numpy as np
import pytest
from astropy.table import MaskedColumn
from sky import galaxies

import cubanz
from cubanz.catalog.options import ColumnOptions
from cubanz.io.rows import PIECE_ROWS
from cubanz.methods.showing import id_list, page_paths, shown_objects

FIRST = 2**60  # the first id of `galaxies`: a float cannot tell it from the next
MODELS = Path(__file__).parent / "models"


@pytest.fixture(scope="module")
def deep():
    return cubanz.create("deep-field", learn=False, simulate=False).fit(galaxies(100), filters="sdss")


def shown(model, catalog, ids, **options):
    return shown_objects(model.fitted, model.reader(catalog, ColumnOptions.of(options)), id_list(ids))


def test_a_page_holds_the_objects_own_results(deep):
    table = galaxies(PIECE_ROWS + 50)
    rows = [PIECE_ROWS + 7, 1]
    results = deep.predict(table[rows])
    for page, row, result in zip(shown(deep, table, table["id"][rows]), table[rows], results, strict=True):
        assert page.title == f"id {row['id']}"
        assert page.z_spec == pytest.approx(row["redshift"])
        assert page.z_phot == pytest.approx(result["z_phot"], abs=1e-4)
        assert page.star.chi2 == pytest.approx(result["chi2_star"], rel=0.02)
        assert 31.4 - 2.5 * np.log10(page.flux[2]) == pytest.approx(row["mag_r"], abs=1e-3)
        assert page.galaxy.chi2 == pytest.approx((((page.flux - page.galaxy.flux) / page.sigma) ** 2).sum(), rel=1e-3)
        for fit in (page.galaxy, page.star):
            in_r = fit.spectrum[(fit.wavelength > 5500) & (fit.wavelength < 6900)]
            assert in_r.mean() == pytest.approx(fit.flux[2], rel=0.1)


def test_rows_are_numbered_where_there_is_no_id(deep):
    table = galaxies(20)
    del table["id"]
    assert shown(deep, table, 3)[0].z_spec == pytest.approx(table["redshift"][3])
    selected = table["redshift"][table["redshift"] > 0.4]
    assert shown(deep, table, "3", where="redshift > 0.4")[0].z_spec == pytest.approx(selected[3])
    with pytest.raises(cubanz.CubanzError, match=r"no row 20, -1, x\. .*20 rows count from 0"):
        deep.show(table, "20,-1,x,2")


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ({"id": [1.0, 2.0, 3.0]}, 2),
        ({"id": [b"a ", b"b ", b"c "]}, b"b"),
        ({"id": MaskedColumn([2, 2, 3], mask=[True, False, False])}, "2"),
        ({"brickid": [5, 6, 6], "objid": [1, 1, 2]}, "6:1"),
    ],
)
def test_ids_of_every_type(deep, columns, wanted):
    table = galaxies(3)
    del table["id"]
    table.update(columns)
    assert shown(deep, table, wanted)[0].z_spec == pytest.approx(table["redshift"][1])


def test_a_repeated_id_warns(deep):
    table = galaxies(3)
    table["id"] = [4, 5, 5]
    with pytest.warns(cubanz.CubanzWarning, match="Several rows have the id 5"):
        assert shown(deep, table, 5)[0].z_spec == pytest.approx(table["redshift"][1])


def test_command_writes_a_page_for_each_id(deep, run):
    deep.save("m.cubanz")
    table = galaxies(3)
    table["id"] = [r"$\oops$", "a/b", "c"]
    table["mag_u"][0] = 99
    for band in "ugriz":
        table[f"mag_{band}"][1] = np.nan
    table.write("t.fits")
    assert "has no id 77" in run("show", "m.cubanz", "t.fits", "--id", "c,77", "-o", "f.pdf", status=2).output
    assert ".png or .pdf" in run("show", "m.cubanz", "t.fits", "--id", "c", "-o", "f.jpg", status=2).output
    assert not list(Path().glob("f*"))
    run("show", "m.cubanz", "t.fits", "--id", r"$\oops$,a/b", "-o", "f.pdf")
    assert len(re.findall(rb"/Type /Page\b", Path("f.pdf").read_bytes())) == 2
    deep.show(table, ["a/b", "c"], output="f.png")
    assert sorted(path.name for path in Path().glob("*.png")) == ["f_a_b.png", "f_c.png"]


def test_ids_that_look_alike_get_files_of_their_own(tmp_path):
    assert [path.name for path in page_paths(tmp_path / "f.png", ["a/b", "A b"])] == ["f_1_a_b.png", "f_2_A_b.png"]


def test_format_1_says_train_again():
    with pytest.raises(cubanz.CubanzError, match="train again"):
        cubanz.load(MODELS / "v1" / "deep-field.cubanz").show(MODELS / "galaxies.ecsv", 0)


def test_plot_draws_each_density(model, deep, test_set):
    table = test_set[:3].copy()
    for band in "ugriz":
        table[f"mag_{band}"][1] = np.nan
    for fitted in (model, deep):
        *curves, truth = fitted.predict_pdf(table).plot([np.nan, 0.2, 0.3]).lines
        assert [np.trapezoid(c.get_ydata(), c.get_xdata()) for c in curves] == pytest.approx([1, 1], abs=0.01)
        assert list(truth.get_xdata()) == [0.3, 0.3]
    with pytest.raises(cubanz.CubanzError, match="too many to draw"):
        model.predict_pdf(test_set).plot()
