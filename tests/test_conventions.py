"""The same galaxies under each survey's names and units give the same fluxes."""

import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable, Table
from sky import as_fluxes, assert_same, galaxies, renamed

from cubanz import CuBANz, CubanzError
from cubanz.bands import in_wavelength_order
from cubanz.catalog.describe import describe_catalog
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample
from cubanz.catalog.units import MAGGY, SDSS_SOFTENING

PLAIN = galaxies(60)


def read(table, **options):
    return read_sample(table, ColumnOptions.of(options))


def assert_fluxes(sample, dimming=0.0):
    expected = read(PLAIN, bands=[band.lower() for band in sample.photometry.bands]).photometry
    np.testing.assert_allclose(sample.photometry.flux, expected.flux * 10 ** (0.4 * np.asarray(dimming)), rtol=2e-5)
    np.testing.assert_allclose(sample.photometry.error, expected.error * 10 ** (0.4 * np.asarray(dimming)), rtol=2e-5)


def sdss(value="modelMag_{band}", error="modelMagErr_{band}", table=PLAIN):
    """With asinh magnitudes, as the archive gives."""
    fluxes, result = as_fluxes(table), table["id", "redshift"]
    for band, b in SDSS_SOFTENING.items():
        flux, sigma = fluxes[f"flux_{band}"] / MAGGY, fluxes[f"flux_err_{band}"] / MAGGY
        result[value.format(band=band)] = -2.5 / np.log(10) * (np.arcsinh(flux / (2 * b)) + np.log(b))
        result[error.format(band=band)] = 2.5 / np.log(10) * sigma / np.hypot(flux, 2 * b)
    return result


def with_columns(table, pattern, value):
    table = table.copy()
    for band in "ugriz":
        table[pattern.format(band=band)] = value
    return table


@pytest.mark.parametrize(
    ("table", "survey", "bands"),
    [
        (sdss(), "SDSS", "ugriz"),
        (sdss("dered_{band}", "err_{band}"), "SDSS", "ugriz"),
        (with_columns(sdss("{band}", "err_{band}"), "camcol", 1), "SDSS", "ugriz"),
        (renamed(PLAIN, "MAG_AUTO_{band}", "MAGERR_AUTO_{band}"), "", "ugriz"),
        (with_columns(renamed(PLAIN, "MAG_AUTO_{band}", "MAGERR_AUTO_{band}"), "coadd_object_id", 1), "DES", "griz"),
        (renamed(PLAIN, "{band}", "err_{band}"), "", "ugriz"),
        (renamed(PLAIN, "BDF_MAG_{band}_CORRECTED", "BDF_MAG_ERR_{band}"), "DES", "griz"),
        (renamed(PLAIN, "{band}_cmodel_mag", "{band}_cmodel_magerr"), "HSC", "griz"),
        (renamed(PLAIN, "MAG_GAAP_{band}", "MAGERR_GAAP_{band}"), "KiDS", "ugriZ"),
        (renamed(PLAIN, "{band}MeanKronMag", "{band}MeanKronMagErr"), "Pan-STARRS", "griz"),
        (as_fluxes(PLAIN, "FLUX_{band}", "FLUX_IVAR_{band}", 22.5), "Legacy Surveys", "griz"),
        (as_fluxes(PLAIN, "{band}_cModelFlux", "{band}_cModelFluxErr"), "Rubin", "ugriz"),
        (renamed(PLAIN, "{band}_cModelMag", "{band}_cModelMagErr"), "Rubin", "ugriz"),
        (renamed(PLAIN, "mag_{band}_lsst", "mag_err_{band}_lsst"), "Rubin", "ugriz"),
        (renamed(PLAIN, "{band}mag", "e_{band}mag"), "", "ugriz"),
        (renamed(PLAIN, "{band}", "d{band}"), "", "ugriz"),
        (renamed(PLAIN, "mag_aper_{band}", "magerr_aper_{band}"), "", "ugriz"),
        (as_fluxes(PLAIN, "f_{band}", "e_{band}", 25), "", "ugriz"),
        (as_fluxes(PLAIN, zero_point=23.9, unit="uJy"), "", "ugriz"),
    ],
)
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_surveys(table, survey, bands, case):
    table = Table({case(name): table[name] for name in table.colnames[::-1]})
    sample = read(table)
    assert sample.origin.survey == survey and "".join(sample.photometry.bands).lower() == bands.lower()
    assert_fluxes(sample)


def test_quantities_and_errors_in_another_unit():
    table = QTable(as_fluxes(PLAIN, unit="nJy"))
    for band in "ugriz":
        table[f"flux_{band}"] = table[f"flux_{band}"].to(u.erg / u.s / u.cm**2 / u.Hz).astype("f4")
        table[f"flux_err_{band}"] = (table[f"flux_err_{band}"] * u.nJy).to(u.mJy)
    assert_fluxes(read(table))


@pytest.mark.parametrize(
    ("unit", "zero_point"), [("nanomaggy", 22.5), ("zp=30", 30), ("uJy", 23.9), ("erg/s/cm2/Hz", -48.6)]
)
def test_a_flux_needs_a_unit(unit, zero_point):
    table = as_fluxes(PLAIN, zero_point=zero_point)
    with pytest.raises(CubanzError, match=r"flux_u .* has no unit.*unit="):
        read(table)
    assert_fluxes(read(table, unit=unit))


def test_a_flux_in_counts_is_refused_even_under_a_surveys_name():
    with pytest.raises(CubanzError, match="not a flux density"):
        read(as_fluxes(PLAIN, "{band}_cModelFlux", "{band}_cModelFluxErr", unit="ct"))


def test_vector_columns():
    fluxes, table = as_fluxes(PLAIN, error="ivar_{band}", zero_point=22.5), PLAIN["id", "redshift"]
    table["MODELFLUX"], table["MODELFLUX_IVAR"] = (
        np.array([fluxes[f"{k}_{b}"] for b in "ugriz"], ">f4").T for k in ("flux", "ivar")
    )
    assert_fluxes(read(table))
    table.rename_columns(["MODELFLUX", "MODELFLUX_IVAR"], ["F", "F_IVAR"])
    assert_fluxes(read(table, values="F", errors="F_IVAR", bands="u,g,r,i,z", unit="nanomaggy"))


def test_unit_overrides_asinh_and_faint_asinh_is_a_negative_flux():
    assert_fluxes(read(renamed(PLAIN, "modelMag_{band}", "modelMagErr_{band}"), unit="AB"))
    table = sdss()
    table["modelMag_u"][:2] = 24.62, 24.65
    assert list(np.sign(read(table).photometry.flux[0, :2])) == [1, -1]


@pytest.mark.parametrize(
    ("table", "dimming"),
    [
        (with_columns(sdss(), "extinction_{band}", 0.2), 0.2),
        (with_columns(sdss("dered_{band}"), "extinction_{band}", 0.2), 0),
        (with_columns(renamed(PLAIN, "MAG_GAAP_{band}", "MAGERR_GAAP_{band}"), "EXTINCTION_{band}", 0.2), 0),
        (with_columns(renamed(PLAIN, "{band}_cmodel_mag", "{band}_cmodel_magerr"), "a_{band}", 0.2), 0.2),
        (
            with_columns(
                as_fluxes(PLAIN, "FLUX_{band}", "FLUX_IVAR_{band}", 22.5), "MW_TRANSMISSION_{band}", 0.1**0.08
            ),
            0.2,
        ),
        (
            with_columns(as_fluxes(PLAIN, "{band}_psfFlux", "{band}_psfFluxErr"), "ebv", 0.1),
            [[0.481], [0.364], [0.27], [0.206], [0.158]],
        ),
    ],
)
def test_extinction_is_corrected_once(table, dimming):
    sample = read(table)
    assert sample.origin.extinction == "corrected"
    assert_fluxes(sample, dimming)
    assert_fluxes(read(table, deredden=False))


def test_a_model_refuses_photometry_known_to_differ():
    many = galaxies(200)
    raw, dusty = sdss(table=many), with_columns(sdss(table=many), "extinction_{band}", 0.2)
    uncorrected, corrected = (CuBANz(committee=1, simulate=False).fit(table) for table in (raw, dusty))
    assert_same(uncorrected.predict(dusty), uncorrected.predict(raw))
    assert_same(uncorrected.predict(many), uncorrected.predict(raw), ["z_phot"], 1e-4)
    for table, message in (
        (raw, "corrected for Galactic extinction, but .* uncorrected"),
        (as_fluxes(many, "FLUX_{band}", "FLUX_IVAR_{band}", 22.5), "SDSS photometry, but .* Legacy Surveys"),
        (sdss("petroMag_{band}", "petroMagErr_{band}"), "model photometry, but .* petro"),
    ):
        with pytest.raises(CubanzError, match=message + ".*allow_mismatch=True"):
            corrected.predict(table)
        assert len(corrected.predict(table, allow_mismatch=True)) == len(table)


def test_legacy_north_and_south_differ():
    table = as_fluxes(galaxies(200), "FLUX_{band}", "FLUX_IVAR_{band}", 22.5)
    table["PHOTSYS"] = "S"
    south = CuBANz(committee=1, simulate=False).fit(table)
    table["PHOTSYS"][-5:] = "N"
    with pytest.raises(CubanzError, match=r"PHOTSYS S, but .* PHOTSYS N"):
        south.predict(table)
    assert len(south.predict(table, where="PHOTSYS == 'S'")) == 195


def test_a_model_reads_its_own_columns_again_without_options():
    table = as_fluxes(galaxies(200), "f_{band}", "noise_{band}", 23.9)
    trained = CuBANz(committee=1, simulate=False).fit(table, values="f_{band}", errors="noise_{band}", unit="uJy")
    assert_same(trained.predict(table), trained.predict(galaxies(200)), ["z_phot"], 1e-4)


@pytest.mark.parametrize(
    ("value", "error", "flux", "kind"),
    [
        (99, 26.4, 0, "undetected"),
        (99, 99, 0, "undetected"),
        (99.999, np.nan, 0, "undetected"),
        (np.nan, 0.1, np.nan, "blank"),
        *((absurd, 0.1, np.nan, "sentinel") for absurd in (-99, -9999, 0, 75, 999, 1e20, np.inf, -np.inf)),
        *((21, bad, np.nan, "bad error") for bad in (0, -1, np.nan, np.inf)),
    ],
)
def test_special_magnitudes(value, error, flux, kind):
    table = PLAIN.copy()
    table["mag_g"][0], table["mag_err_g"][0] = value, error
    photometry = read(table).photometry
    np.testing.assert_allclose(
        [photometry.flux[1, 0], photometry.error[1, 0]], [flux, 100 if error == 26.4 else np.nan], rtol=1e-5
    )
    assert {k: v for k, v in describe_catalog(table)["special_values"].items() if v} == {kind: {"g": 1}}


def test_special_fluxes():
    legacy, eazy = (
        as_fluxes(PLAIN, "FLUX_{band}", "FLUX_IVAR_{band}", 22.5),
        as_fluxes(PLAIN, "f_{band}", "e_{band}", 25),
    )
    legacy["FLUX_g"][:3], legacy["FLUX_IVAR_g"][2], eazy["f_u"][:2] = [-2601, -9999, 0], 0, [-89, -91]
    assert list(np.isnan(read(legacy).photometry.flux[0, :3])) == [False, True, True]
    assert list(np.isnan(read(eazy).photometry.flux[0, :2])) == [False, True]


def test_z_is_a_band_or_the_redshift():
    bare = renamed(PLAIN, "{band}", "err_{band}")
    assert read(bare).redshift == "redshift" and read(bare).photometry.bands[-1] == "z"
    beside = sdss()
    beside.rename_column("redshift", "z")
    assert read(beside).redshift == "z"
    four = Table({band: PLAIN[f"mag_{band}"] for band in "ugri"} | {"z": PLAIN["redshift"]})
    assert read(four).redshift == "z" and read(four).photometry.bands == tuple("ugri")
    with pytest.raises(CubanzError, match=r"Column z is taken as a band.*redshift="):
        CuBANz(simulate=False).fit(bare[[name for name in bare.colnames if name != "redshift"]])


def test_competing_families_are_listed_unless_a_survey_decides():
    table = renamed(PLAIN, "mag_psf_{band}", "magerr_psf_{band}")
    table.update(renamed(PLAIN, "mag_aper_{band}", "magerr_aper_{band}"))
    with pytest.raises(CubanzError, match=r"values='mag_psf_{band}'.*values='mag_aper_{band}'"):
        read(table)
    assert_fluxes(read(table, values="mag_aper_{band}"))
    archive = with_columns(sdss(), "petroMag_{band}", 17.0)
    assert read(archive).origin.family == "model" and read(archive, values="petroMag_{band}").origin.family == "petro"


def test_an_empty_band_is_dropped_aloud(notes):
    table = PLAIN.copy()
    table["mag_r"] = -99.0
    assert read(table).photometry.bands == tuple("ugiz") and "Dropped r" in notes.text


def test_stars_quasars_and_bad_redshifts_stay_out_of_training(notes):
    table = PLAIN.copy()
    table["class"], table["zWarning"] = ["STAR  ", "QSO", "qso"] + ["GALAXY"] * 57, [0] * 58 + [4, 128]
    assert read(table).training_rows(20).sum() == 55
    assert "3 with class STAR or QSO; 2 with zWarning set" in notes.text


def test_wavelength_order():
    order = ["NUV", "u_cfht", "F435W", "IB464", "gHSC", "NB816", "z", "F110W", "NB118", "Ks", "F277W", "irac_ch1", "W2"]
    assert in_wavelength_order(sorted(order)) == order
    assert in_wavelength_order(["r", "odd", "g"]) == ["r", "odd", "g"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("mag_r < 20", lambda t: t["mag_r"] < 20),
        (
            "19 <= MAG_R < 20.5 AND class = 'GALAXY'",
            lambda t: (t["mag_r"] >= 19) & (t["mag_r"] < 20.5) & (t["id"] % 2 == 0),
        ),
        (
            "mag_r<20 & ~(mag_g-mag_r > 1) | ra > 35",
            lambda t: (t["mag_r"] < 20) & (t["mag_g"] - t["mag_r"] <= 1) | (t["ra"] > 35),
        ),
        ("abs(dec) / 2 > 1e0 or `odd name` in (1, 3)", lambda t: (abs(t["dec"]) > 2) | np.isin(t["odd name"], [1, 3])),
        (f"id == {2**60 + 1}", lambda t: t["id"] == 2**60 + 1),
        ("not gappy > 5", lambda t: t["gappy"] <= 5),
        ("cut <= 19.7 and cut >= 19.7", lambda t: t["id"] > 0),
    ],
)
def test_where(expression, expected):
    table = PLAIN.copy()
    table["class"], table["odd name"], table["cut"] = ["GALAXY ", "STAR"] * 30, np.arange(60), np.float32(19.7)
    table["gappy"] = [np.nan, 1, 9] * 20
    np.testing.assert_array_equal(read(table, where=expression).z, np.float32(table["redshift"][expected(table)]))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("mag_q < 1", "no column mag_q"),
        ("mag_r <", "Cannot read"),
        ("mag_r", "true or false"),
        ("mag_r == 'x'", "types"),
        ("open('made', 'w')", "Cannot read"),
        ("ra.real > 1", "no column real"),
        ("(" * 900 + "1" + ")" * 900, "Cannot read"),
        ("ra > 1 " * 900, "limit"),
    ],
)
def test_bad_where(expression, message):
    with pytest.raises(CubanzError, match=message):
        read(PLAIN, where=expression)
