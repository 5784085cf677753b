"""Columns are paired, grouped and given a unit by general rules, and nothing is left out in silence."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from sky import as_fluxes, galaxies

import cubanz
from cubanz import CubanzError
from cubanz.catalog.describe import describe_catalog
from cubanz.catalog.layout import find_layout
from cubanz.catalog.options import ColumnOptions
from cubanz.io.files import open_source
from cubanz.methods.saving.migrations import migrated
from cubanz.photometry import Origin

MAGNITUDES = np.linspace(19, 23, 20)
FLUXES = np.geomspace(0.5, 900, 20)  # their median could be a magnitude
JWST = "F090W F200W F444W"


def table(value, error, bands, values=MAGNITUDES, **others):
    columns = {value.format(band): values for band in bands.split()}
    errors = {error.format(band): np.full(20, 0.1) for band in bands.split()} if error else {}
    return Table(columns | errors | {name: np.resize(column, 20) for name, column in others.items()})


def both(first, second):
    return Table({name: part[name] for part in (first, second) for name in part.colnames})


def layout(catalog, origin=None, **options):
    return find_layout(open_source(catalog), ColumnOptions.of(options), origin)


def unused(found):
    return [name for note in found["left_out"] for name in note["columns"]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(["mag_{}", "{}_mag", "{}mag", "MAG_APER_4_{}", "Mag {}", "{}_auto", "{}", "mag_odd_{}"]),
    st.sampled_from(["{}_err", "{}Err", "e_{}", "{}_e", "err_{}", "d{}", "{}_unc", "sigma_{}", "{}_error"]),
    st.lists(st.sampled_from(["g", "r", "i", "V", "F814W", "J0660", "HSC_y", "NB816"]), min_size=3, unique=True),
)
def test_each_value_finds_its_error(value, error, bands):
    found = describe_catalog(table(value, error.format(value), " ".join(bands), SFR=3.0, SFR_err=0.1))
    assert sorted(found["bands"]) == sorted(bands)
    assert found["errors"] == [error.format(name) for name in found["values"]]
    assert not found["left_out"]


def test_unknown_bands_and_cameras_are_bands_but_derived_quantities_are_not():
    bands = "KPNO_U LBC_U CaHK g r"
    found = describe_catalog(table("mag_{}", "magerr_{}", bands + " abs_r g-r"))
    assert sorted(found["bands"]) == sorted(bands.split())


@pytest.mark.parametrize(("value", "error"), [("{}", "{}_err"), ("{}_KRON", "{}_KRON_e"), ("{}_flux", "{}_flux_err")])
def test_fluxes_are_not_taken_for_magnitudes(value, error):
    catalog = table(value, error, JWST, MAGNITUDES if "flux" in value else FLUXES)
    for options in ({}, {"values": value.format("{band}")}):
        with pytest.raises(CubanzError, match="has no unit"):
            describe_catalog(catalog, **options)
    assert describe_catalog(catalog, unit="nJy")["bands"] == JWST.split()


@pytest.mark.parametrize(
    ("catalog", "survey", "njy"),
    [
        (table("flux_{}_templfit", "fluxerr_{}_templfit", "y j h g_ext_decam"), "Euclid", 1000),
        (table("{}_FLUX", "{}_FLUXERR", "CFHT_ustar HSC_g SC_IB427"), "COSMOS2020", 1000),
        (table("{}_FLUX", "{}_FLUXERR", "CTIO_U VIMOS_U ACS_F435W"), "CANDELS", 1000),
        (table("{}", "e{}", "Ks zp ip", FLUXES, Ks_tot=1.0), "UltraVISTA", 363.08),
        (table("{}_CIRC1", "{}_CIRC1_e", JWST), "JADES", 1),
        (table("f_{}", "e_{}", JWST, use_aper=0.32), "UNCOVER", 10),
        (table("f_{}", "e_{}", JWST), "", 363.08),
        (table("F{}", "E{}", "10 12 14"), "", 363.08),
        (table("{} flux (muJy)", "{} flux error (muJy)", JWST), "", 1000),
        (table("dered_flux_{}", "flux_ivar_{}", "g r z w1"), "Legacy Surveys", 3630.8),
        (table("MAG_GAAP_{}", "MAGERR_GAAP_{}", "r i1 i2"), "KiDS", 0),
        (table("{}_auto", "e_{}_auto", "J0378 g r"), "S-PLUS", 0),
        (table("mag_auto_{}", "mag_err_auto_{}", "uJAVA J0378 rSDSS"), "J-PLUS", 0),
        (table("mag_{}", "mag_{}_err", "g_lsst r_lsst y_lsst Y_roman"), "Rubin", 0),
    ],
)
def test_surveys_and_their_units(catalog, survey, njy):
    found = layout(catalog)
    assert found.survey == survey
    assert len(found.columns) == len(catalog.colnames) // 2
    assert all(band.error and band.unit.njy == pytest.approx(njy, rel=1e-4) for band in found.columns.values())


def test_vega_is_known_or_said_to_be_assumed():
    catalog = table("{}mag", "e_{}mag", "g J W1")
    found = layout(catalog)
    assert [band.unit.to_ab for band in found.columns.values()] == [0, 0, 2.699]
    assert "Jmag" in found.assumed[0] and found.columns["W1"].null_error_is_limit
    catalog["AllWISE"] = "J0001"
    assert layout(catalog).columns["J"].unit.to_ab == 0.91 and not layout(catalog).assumed


def test_what_is_not_used_is_named():
    catalog = both(table("mag_{}", "magerr_{}", "g r i"), table("flux_{}", "fluxerr_{}", "ch1 ch2"))
    assert unused(describe_catalog(catalog)) == ["flux_ch1", "flux_ch2"]
    catalog["flux_ch1"].unit = catalog["flux_ch2"].unit = "uJy"
    found = describe_catalog(catalog)
    assert found["bands"] == ["g", "r", "i", "ch1", "ch2"] and not found["left_out"]


def test_one_filter_in_several_apertures_is_one_band():
    found = describe_catalog(table("{}_f158_mag", "{}_f158_mag_err", "aper01 aper02 kron psf"))
    assert found["bands"] == ["f158"] and len(unused(found)) == 3


def test_absolute_magnitudes_in_capitals_do_not_replace_the_bands():
    found = describe_catalog(both(table("{}mag", "e_{}mag", "U B V"), table("{}MAG", "", "U V", -MAGNITUDES)))
    assert found["values"] == ["Umag", "Bmag", "Vmag"]


def test_values_takes_every_match_of_every_pattern():
    catalog = both(table("m_{}", "m_err_{}", "g r rest odd"), table("{}_x", "{}_x_err", "J"))
    assert layout(catalog, values="m_{band},{band}_x").columns.keys() == {"g", "r", "rest", "odd", "J"}


def test_bands_are_rebuilt_from_colours():
    found = layout(table("mag_{}", "", "r", **{"u-g": 1.0, "g-r": 0.5, "r-i": 0.2}))
    assert found.columns["u"].colours == (("g-r", 1), ("u-g", 1))
    assert found.columns["i"].colours == (("r-i", -1),)


def test_a_model_vouches_for_its_survey_where_the_marker_is_absent():
    origin = Origin(tuple(JWST.split()), True, "UNCOVER", pattern="f_{band}")
    assert layout(table("f_{}", "e_{}", JWST), origin).columns["F444W"].unit.njy == pytest.approx(10)


def test_format_1_keeps_its_reading():
    assert migrated({"method": "annz", "origin": {}}, 1)["origin"] == {"format_1": True}
    wise = Origin(("J", "W1", "W2"), True, pattern="{band}mag", format_1=True)
    catalog = table("{}mag", "e_{}mag", "J W1 W2")
    assert layout(catalog, wise).columns["W1"].unit.to_ab == 0
    assert layout(catalog, replace(wise, format_1=False)).columns["W1"].unit.to_ab == 2.699
    eazy = Origin(tuple(JWST.split()), True, pattern="f_{band}", format_1=True)
    uncover = layout(table("f_{}", "e_{}", JWST, use_aper=0.32), eazy)
    assert uncover.columns["F444W"].unit.njy == pytest.approx(363.08, rel=1e-4)
    sdss = Origin(tuple("ugriz"), False, "SDSS", "model", "uncorrected", pattern="{band}", format_1=True)
    assert layout(table("{}", "", "u g r i z"), sdss).columns["z"].unit.softening > 0


def test_a_release_tells_north_from_south_and_assumed_units_are_said():
    south = as_fluxes(galaxies(60), "FLUX_{band}", "FLUX_IVAR_{band}", zero_point=22.5)
    south.remove_columns(["FLUX_u", "FLUX_IVAR_u"])
    south["RELEASE"], south["BRICKID"] = 9010, 1
    model = cubanz.CuBANz(committee=1, simulate=False).fit(south)
    south["RELEASE"] = 9011
    with pytest.raises(cubanz.CubanzError, match=r"PHOTSYS S.*PHOTSYS N"):
        model.predict(south)
    with pytest.warns(cubanz.CubanzWarning, match="zero point of 25"):
        cubanz.ANNz(iterations=2).fit(as_fluxes(galaxies(300), "f_{band}", "e_{band}", zero_point=25))
