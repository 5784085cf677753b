"""Matching a file of spectra to a catalogue, quality flags, and the bounded read for training."""

import logging
import pickle

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack
from hypothesis import given, settings
from hypothesis import strategies as st

import cubanz
from cubanz import CubanzError, CubanzWarning
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.nearest import nearest_rows
from cubanz.catalog.samples.sample import read_sample

ARCSEC = 1 / 3600


def catalogue(rows=200):
    """Galaxies 100 arcseconds apart along the equator."""
    rng = np.random.default_rng(0)
    table = Table({f"mag_{band}": rng.normal(21, 0.5, rows) for band in "griz"})
    table["id"] = 2**60 + np.arange(rows)
    table["ra"] = 10 + 100 * ARCSEC * np.arange(rows)
    table["dec"] = np.full(rows, 0.5)
    return table


def spectra_of(table, **columns):
    spectra = Table({"ra": table["ra"], "dec": table["dec"], "z": np.linspace(0.1, 0.9, len(table), dtype="f4")})
    spectra.update(Table(columns))
    return spectra


def read(table, spectra=None, **keywords):
    options = ColumnOptions(redshift=keywords.pop("redshift", None))
    return read_sample(table, options, spectra=spectra, **keywords)


def accepted(sample, table):
    lookup = pickle.loads(pickle.dumps(sample.lookup))
    return lookup.redshifts({name: np.asarray(table[name]) for name in lookup.columns})


def test_each_spectrum_goes_to_its_nearest_row():
    table = catalogue()
    spectra = spectra_of(table[:100:2])
    spectra["dec"] += 0.2 * ARCSEC
    spectra["dec"][-1] += ARCSEC
    table["ra"][1] = table["ra"][0] + 0.6 * ARCSEC
    sample = read(table, spectra[::-1])
    expected = np.full(200, np.nan)
    expected[:98:2] = spectra["z"][:-1]
    np.testing.assert_array_equal(sample.z, expected)
    np.testing.assert_array_equal(accepted(sample, table[7:60]), expected[7:60])
    report = sample.match_report
    assert (report["spectra"], report["matched"], report["ambiguous"], report["chance"]) == (50, 49, 1, 0)
    assert (report["offset_ra"], report["offset_dec"]) == pytest.approx((0, 0.2), abs=1e-6)
    wider = read(table, spectra, radius=2)
    assert wider.match_report["matched"] == 50
    assert wider.lookup.digest != sample.lookup.digest == read(table, spectra).lookup.digest


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from([0, 90, 359.9999]), st.sampled_from([-90, -30, 0, 89.999]), st.integers(0, 999))
def test_the_search_agrees_with_astropy_anywhere_on_the_sky(ra, dec, seed):
    rng = np.random.default_rng(seed)
    centre = SkyCoord(ra, dec, unit="deg")
    degree = centre.ra.unit
    points = centre.directional_offset_by(rng.uniform(0, 360, 300) * degree, rng.uniform(0, 0.01, 300) * degree)
    degrees = np.array([points.ra.degree, points.dec.degree])
    found = nearest_rows(degrees[:, :100], [degrees[:, 100:150], degrees[:, 150:]], 1, 3)
    apart = points[:100, None].separation(points[None, 100:]).arcsec
    np.testing.assert_array_equal(found.neighbours, (apart <= 1).sum(axis=1))
    np.testing.assert_allclose(found.arcsec, np.where(apart <= 3, apart, np.inf).min(axis=1), atol=1e-6)


def test_unrelated_spectra_match_as_often_as_chance_says():
    rng = np.random.default_rng(1)
    table = catalogue(20_000)
    table["ra"], table["dec"] = rng.uniform(1, 1.25, (2, 20_000))
    spectra = spectra_of(table[:5000], ra=rng.uniform(1, 1.25, 5000))
    with pytest.warns(CubanzWarning) as caught:
        report = read(table, spectra).match_report
    assert any("by chance" in str(warning.message) for warning in caught)
    assert report["chance"] == pytest.approx(5000 * (1 - np.exp(-20_000 * np.pi / 900**2)), rel=0.15)


def test_an_offset_is_reported_even_if_nothing_matches():
    table = catalogue()
    with pytest.warns(CubanzWarning, match=r"\+0.70 arcsec in RA"):
        read(table, spectra_of(table, ra=table["ra"] + 0.7 * ARCSEC))
    with pytest.raises(CubanzError, match=r"None of the 200 spectra.*-2.00 in Dec"):
        read(table, spectra_of(table, dec=table["dec"] - 2 * ARCSEC))
    with pytest.raises(CubanzError, match="same sky"):
        read(table, spectra_of(table, dec=-table["dec"]))


@pytest.mark.parametrize("radius", [0, -1, np.nan, 3600, 1 / 3600, "wide", True])
def test_a_senseless_radius_is_refused(radius):
    with pytest.raises(CubanzError, match="arcseconds"):
        read(catalogue(), spectra_of(catalogue()), radius=radius)


def test_an_empty_file_of_spectra_is_an_error():
    with pytest.raises(CubanzError, match="has no rows"):
        read(catalogue(), spectra_of(catalogue())[:0])


def test_blank_positions_match_nothing():
    table = catalogue(5)
    table["ra"][:3] = table["dec"][:3] = [np.nan, -99, 0]
    assert np.isfinite(read(table, spectra_of(table)).z).tolist() == [False, False, False, True, True]


def test_sexagesimal_positions_are_read():
    table = catalogue(4)
    table["dec"] *= -1
    ra, dec = np.array([text.split() for text in SkyCoord(table["ra"], table["dec"], unit="deg").to_string("hmsdms")]).T
    ra[0] = ""
    assert np.isfinite(read(table, spectra_of(table, ra=ra, dec=dec)).z).tolist() == [False, True, True, True]
    ra[0] = "10.0"
    with pytest.raises(CubanzError, match="mixes numbers"):
        read(table, spectra_of(table, ra=ra, dec=dec))


@pytest.mark.parametrize("kind", [np.int64, np.uint64, str])
def test_ids_match_exactly_where_positions_are_lacking(kind):
    table = catalogue(6)
    spectra = Table({"ID": table["id"][[4, 1]].astype(kind), "best": [0.25, 0.5], "ra": [0, 0], "dec": [0, 0]})
    sample = read(table, spectra, redshift="best")
    np.testing.assert_array_equal(accepted(sample, table), [np.nan, 0.5, np.nan, np.nan, 0.25, np.nan])


def test_ids_that_cannot_tell_rows_apart_are_not_trusted():
    table = catalogue(6)
    with pytest.raises(CubanzError, match="floating-point"):
        read(table, {"id": table["id"].astype(float), "z": np.full(6, 0.5)})
    with pytest.raises(CubanzError, match="neither positions nor ids"):
        read(table, {"z": np.full(6, 0.5)})
    table["id"] = [1, 1, 2, 3, 4, 5]
    with pytest.warns(CubanzWarning, match="several rows share"):
        assert np.flatnonzero(read(table, {"id": [1, 2], "z": [0.5, 0.5]}).z > 0).tolist() == [2]


def test_spectra_that_disagree_are_left_out_unless_one_is_flagged():
    table = catalogue(3)
    first = spectra_of(table, z=[0.5, 0.5, 0.9], zwarn=[0, 0, 4])
    second = spectra_of(table, z=[0.5002, 0.7, 0.25], zwarn=[0, 0, 0])
    with pytest.warns(CubanzWarning, match="1 objects whose spectra disagree"):
        sample = read(table, vstack([first, second]))
    np.testing.assert_array_equal(accepted(sample, table), [0.5, np.nan, 0.25])
    assert sample.training_rows(1).tolist() == [True, False, True]


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("zWarning", [0], [4, 16]),
        ("ZWARN", [0], [4, 512]),
        ("COADD_FIBERSTATUS", [0, 8], [512]),
        ("NQ", [3, 4, 5], [0, 1, 2]),
        ("zflg", [2.2, 3.5, 4.4, 9.5, 24.5], [0, 1.5, 21.2, 13.5, 213.1, -100]),
        ("CC", [1.5, 2.4, 2.5, 3.1, 4.5, 9.3, 9.5, 23.5], [0, 1.1, 2.1, 9.1, 14.5, 22.1]),
    ],
)
def test_quality_flags_are_honoured(name, good, bad, own):
    table = catalogue(len(good + bad))
    spectra = spectra_of(table, **{name: np.array(good + bad, "f4")})
    if own:
        table.update(spectra.copy())
        table.rename_column("z", "z_spec")
    sample = read(table, None if own else spectra)
    assert sample.training_rows(1).tolist() == [True] * len(good) + [False] * len(bad)


def test_boss_galaxies_take_the_fit_without_quasars():
    table = catalogue(5)
    spectra = spectra_of(
        table,
        z=[2.5, 0.125, 2.25, 0.75, 1.5],
        zwarning=[0, 0, 0, 4, 0],
        z_noqso=[0.5, 0, 0.375, 0.625, 0.25],
        zwarning_noqso=[0, 0, 0, 0, 4],
        class_noqso=["GALAXY", "", "GALAXY", "GALAXY", "GALAXY"],
        sourcetype=["LRG", "GALAXY", "QSO", "LRG", "LRG"],
        **{"class": ["QSO", "GALAXY", "QSO", "GALAXY", "QSO"]},
    )
    sample = read(table, spectra)
    np.testing.assert_array_equal(accepted(sample, table), [0.5, 0.125, 2.25, 0.625, np.nan])
    assert sample.classes.tolist() == ["galaxy", "galaxy", "qso", "galaxy", ""]


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ({"z_phot": np.linspace(0.1, 1, 200)}, "z_phot"),
        ({"zErr": np.full(200, 0.04)}, None),
        ({"z": np.arange(1, 201) / 100}, None),
    ],
)
def test_photometric_redshifts_are_not_taken_in_silence(columns, name):
    table = catalogue()
    with pytest.warns(CubanzWarning, match="looks like photometric"):
        read(table, spectra_of(table, **columns), redshift=name or "z")
    if name is None:
        with pytest.raises(CubanzError, match="looks like photometric"):
            read(table, spectra_of(table, **columns))


def test_a_long_catalogue_keeps_its_labelled_rows_and_its_counts(caplog):
    table = catalogue(40_000)
    table["z_spec"] = np.where(np.arange(40_000) % 100, np.nan, 0.5)
    table["class"] = np.where(np.arange(40_000) % 1000 == 1, "STAR", "")
    weights = 1.0 + np.arange(40_000)
    sample = read(table, weights=weights, most_unlabelled=500)
    rows = sample.others["id"] - 2**60
    assert (len(sample), np.sum(sample.z > 0), np.sum(sample.classes == "star")) == (940, 400, 40)
    assert (np.diff(rows) > 0).all()
    assert np.median(rows[np.isnan(sample.z)]) == pytest.approx(20_000, abs=3000)
    np.testing.assert_array_equal(sample.weights, weights[rows])
    np.testing.assert_array_equal(sample.photometry.flux, read(table).photometry.flux[:, rows])
    with caplog.at_level(logging.INFO, "cubanz"):
        sample.training_rows(1)
    assert "Left out of 40,000 rows: 39,600 with no redshift." in caplog.text


def test_a_folder_a_glob_and_a_list_read_as_one_catalogue(tmp_path):
    table = catalogue()
    spectra = spectra_of(table[::3])
    paths = [tmp_path / "a.csv", tmp_path / "b.fits"]
    table[:120].write(paths[0])
    table[120:].write(paths[1])
    for files in (tmp_path, tmp_path / "*.*", paths):
        np.testing.assert_array_equal(read(files, spectra).z, read(table, spectra).z)
    table["id", "ra", "dec"].write(tmp_path / "c.fits")
    with pytest.raises(CubanzError, match=r"c\.fits has no column mag_"):
        read(tmp_path, spectra)


def test_fit_learns_from_the_matched_spectra():
    table = catalogue()
    model = cubanz.create("cubanz", simulate=False, committee=1)
    assert model.fit(table, spectra=spectra_of(table[:150]), threads=1).fitted.spectra == 150
