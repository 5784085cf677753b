"""The report of `run`, and the totals that it is drawn from."""

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import cubanz
from cubanz.assess.totals import MOST_PIXELS, CatalogTotals
from cubanz.assess.totals_figures import maps_figure
from cubanz.catalog.options import ColumnOptions
from cubanz.io.writers import write_table
from cubanz.workflows.demo import demo_catalogs
from cubanz.workflows.run_report import catalog_totals, write_run_report
from cubanz.workflows.spectroscopy import Spectroscopy


def results(rows, ra=(0, 360), dec=(-90, 90), seed=0):
    """Spread evenly over this part of the sky."""
    rng = np.random.default_rng(seed)
    flags = rng.choice([0, 1, 2, 4, 130], rows, p=[0.6, 0.1, 0.1, 0.1, 0.1]).astype(np.int16)
    return Table(
        {
            "RA": rng.uniform(*ra, rows) % 360,
            "DEC": np.degrees(np.arcsin(rng.uniform(*np.sin(np.radians(dec)), rows))),
            "z_phot": np.where(flags == 1, np.nan, np.where(flags & 2, 2.0, 0.5)),
            "flags": flags,
        }
    )


def report(folder, model, table, **given):
    arguments = {"spectra": None, "pdfs": None, "match_report": None, "title": ""} | given
    write_run_report(folder / "report.html", model=model, results=table, **arguments)
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", ["fits", "parquet", "hdf5", "csv"])
def test_files_give_the_totals_of_their_rows(suffix, tmp_path):
    table = results(500)
    paths = [tmp_path / f"{number}.{suffix}" for number in range(3)]
    for path, part in zip(paths, (table[:200], table[:0], table[200:]), strict=True):
        write_table(part, path)
    totals = catalog_totals(paths)
    assert totals.rows == totals.sky.objects == 500
    assert totals.passed == totals.z_counts[1, 50] == np.isin(table["flags"], [0, 4]).sum()
    assert totals.flagged[2] == totals.z_counts[0, 200] == np.isin(table["flags"], [2, 130]).sum()
    assert totals.flagged[128] == (table["flags"] == 130).sum()


def test_an_even_sky_has_its_density_in_few_pixels():
    sky = catalog_totals(results(100_000)).sky
    assert len(sky.pixels) <= MOST_PIXELS and sky.objects == 100_000
    density, mean, flagged = (axes.collections[0].get_array() for axes in maps_figure(sky).axes[:3])
    assert density.mean() == pytest.approx(100_000 / 41_253, rel=0.03)
    assert mean.mean() == pytest.approx(0.5)
    assert flagged.mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(("ra", "margin"), [((-1, 1), 0.3), ((150, 151), 0.3), ((-100, 170), 9), ((0, 360), 9)])
def test_a_field_is_whole_and_in_one_piece(ra, margin):
    axes = maps_figure(catalog_totals(results(20_000, ra=ra, dec=(-1, 1))).sky).axes[0]
    east, west = axes.get_xlim()
    assert east - west == pytest.approx(ra[1] - ra[0], abs=2 * margin)
    assert 0 <= (ra[0] - west) % 360 < margin
    assert axes.xaxis.get_major_formatter()(-0.5) == "359.5"


@given(st.lists(st.tuples(st.floats(), st.floats(), st.floats(-1, 50), st.integers(0, 255)), min_size=1, max_size=20))
def test_totals_do_not_depend_on_the_pieces(rows):
    ra, dec, z_phot, flags = map(np.array, zip(*rows, strict=True))
    whole = CatalogTotals()
    whole.add(z_phot, flags, [ra, dec])
    pieces = CatalogTotals()
    for part in np.array_split(np.arange(len(rows)), 3):
        pieces.add(z_phot[part], flags[part], [ra[part], dec[part]])
    assert whole.flagged == pieces.flagged
    assert whole.z_counts[0].sum() == len(rows)
    np.testing.assert_array_equal(whole.z_counts, pieces.z_counts)
    np.testing.assert_allclose(whole.sky.sums, pieces.sky.sums, atol=1e-9)


def test_scores_are_those_of_the_given_pdfs_and_text_stays_text(model, test_set, tmp_path):
    spectra = Spectroscopy(test_set, ColumnOptions(), model.fitted.origin).spectra
    columns, pdfs = model.answer(spectra.photometry)
    table = results(100)
    table["DEC"][:7] = -999
    text = report(tmp_path, model, table, spectra=spectra, pdfs=pdfs, match_report={"<i>": "<b>"}, title="<script>")
    assert f"the NMAD is {cubanz.scores(spectra.z, columns['z_phot'])['nmad']:.4f}" in text
    assert "not on the maps: 7." in text and "&lt;i&gt;: &lt;b&gt;" in text
    assert "<script>" not in text and "Nothing has checked" not in text
    pdfs.erase(np.ones(len(pdfs), bool))
    assert "no out-of-fold redshifts" in report(tmp_path, model, table, spectra=spectra, pdfs=pdfs)


@pytest.mark.parametrize("rows", [0, 1])
def test_hardly_any_rows(rows, model, tmp_path):
    assert f"Of {rows} rows" in report(tmp_path, model, results(rows))


def test_no_spectra_and_no_positions_are_said(tmp_path):
    catalog = demo_catalogs()[1]["MODELFLUX", "MODELFLUX_IVAR", "EXTINCTION"][:300]
    model = cubanz.CuBANz().fit(catalog)
    text = report(tmp_path, model, model.predict(catalog))
    assert "Nothing has checked this model" in text and "the catalogue has no positions" in text
    assert "NMAD" not in text
