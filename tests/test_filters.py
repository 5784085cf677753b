"""Band names, their wavelengths, and the curves that they get."""

import numpy as np
import pytest

from cubanz import CubanzError
from cubanz.bands import filter_wavelengths, in_wavelength_order, wavelength
from cubanz.photometry import Origin
from cubanz.sed.filters import implied_filters, load_filters, mean_wavelengths


def centres(filters, bands):
    return mean_wavelengths(load_filters(filters, bands.split()))


@pytest.mark.parametrize(
    "bands",
    [
        "F300W F435W F090W F115W F212N F300M F410M F770W F1000W",
        "FUV up B gp V rp R ip I zp Y J1 J H K IRAC1 w2 irac_ch4",
        "u_cfht SC_IB427 HSC_g J0515 NB711 i1 NB816 UVISTA_Ks SPLASH_CH1",
        "g_ext_decam R062 vis Z087 Y106 J129 H158 F184 K213",
    ],
)
def test_names_give_the_order_of_wavelength(bands):
    assert in_wavelength_order(sorted(bands.split())) == bands.split()


@pytest.mark.parametrize("name", ["SFR", "mass", "3", "F363", "auto", "sc", "r50", "x1"])
def test_other_names_tell_no_wavelength(name):
    assert wavelength(name) is None


@pytest.mark.parametrize("group", filter_wavelengths())
def test_the_table_of_wavelengths_is_that_of_the_curves(group):
    table = filter_wavelengths()[group]
    assert mean_wavelengths(load_filters(group, list(table))) == pytest.approx(list(table.values()), rel=2e-3)


def test_an_exact_name_wins_over_another_letter_case():
    assert centres("sdss,bessell", "r R i I") == pytest.approx([6187, 6586, 7506, 8060], abs=2)
    assert centres("sdss", "R") == pytest.approx([6187], abs=2)
    with pytest.raises(CubanzError, match="no curve for the band R"):
        centres("sdss", "r R")


def test_names_that_tell_their_filters_need_none_given():
    bands = "f435w F150W HSC_y uvista_j IRAC2 W1"
    filters = implied_filters(Origin(tuple(bands.split()), has_errors=True))
    assert centres(filters, bands) == pytest.approx([4337, 15041, 9777, 12539, 45049, 33792], rel=2e-3)
    assert centres("wfc3", "f606w") == pytest.approx([5925], rel=2e-3)
    with pytest.raises(CubanzError, match="curves of g, J, and the columns"):
        implied_filters(Origin(("g", "J", "f150w"), has_errors=True))


def test_a_filter_can_be_given_for_one_band(tmp_path):
    np.savetxt(tmp_path / "own.txt", [[4000, 0], [5000, 1], [6000, 0]])
    assert centres(f"a={tmp_path / 'own.txt'},g=hsc.g,sdss", "a g r") == pytest.approx([5000, 4809, 6187], abs=2)
    with pytest.raises(CubanzError, match=r"sdss\.q is no file"):
        centres("g=sdss.q", "g")
