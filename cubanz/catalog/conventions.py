"""How surveys name their columns. Everything here is data, and letter case never matters."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

Extinction = Literal["corrected", "uncorrected"]


@dataclass(frozen=True)
class Convention:
    """What a survey or a code says of one family of photometry, beyond what its names tell.

    A pattern with no {band} names a vector column, with one element for each band.
    """

    survey: str | None
    family: str | None
    value: str
    unit: str | None  # None if only the file or the user can say
    bands: str = ""  # with spaces between; empty for any
    extinction: Extinction | None = None  # None if unknown
    dust: str = ""  # patterns for the extinction in magnitudes, the transmission, or E(B-V)
    per_ebv: dict[str, float] = field(default_factory=dict, hash=False)
    marker: str = ""  # a regular expression that some column must match, where others use the same names
    errors: str = ""  # patterns, with spaces between, that are tried before the general rules
    needs_errors: bool = False  # whether only a column with one of those errors counts
    floor: float = float("-inf")  # a flux below this is unobserved
    companion: bool = False  # joins any survey's bands
    limit: str = ""  # the pattern of the columns that hold an undetected band's 1 sigma limit
    limits: dict[str, Any] = field(default_factory=dict, hash=False)  # other marks of upper limits, as in BandColumns


GENERAL = Convention(None, None, "", None)
UGRIZ = "u g r i z"
GRIZY = "g r i z y"
SDSS_MARKER = r"sdss\d*|camcol|rerun|(spec|best)objid|fiberid|(c?model|petro|fiber)mag(err)?_[ugriz]|extinction_u"
DES_MARKER = r"coadd_objects?_id|ebv_sfd98|a_fiducial_.|(bdf|sof_cm|wavg)_\w+|flags_gold"
DES_PER_EBV = {"g": 3.186, "r": 2.140, "i": 1.569, "z": 1.196, "y": 1.048}
RUBIN_PER_EBV = {"u": 4.81, "g": 3.64, "r": 2.70, "i": 2.06, "z": 1.58, "y": 1.31}
# DES clips its fluxes at magnitude 37.5. Extinction in its footprint is under half a magnitude.
CLIPPED = {"undetected_above": 37.0}
# WISE and 2MASS give a 95% upper limit, of about two standard deviations, with a blank error.
NULL_ERROR = {"null_error_is_limit": True, "limit_sigma": 2}

_sdss = partial(Convention, "SDSS", unit="asinh", bands=UGRIZ, extinction="uncorrected", dust="extinction_{band}")
_sdss_model = partial(_sdss, "model", errors="modelMagErr_{band} err_{band}")
_des = partial(
    Convention, "DES", unit="AB", bands="g r i z Y", extinction="uncorrected", dust="a_fiducial_{band} ebv_sfd98",
    per_ebv=DES_PER_EBV, limits=CLIPPED,
)  # fmt: skip
_hsc = partial(Convention, "HSC", "cmodel", bands=GRIZY, extinction="uncorrected", dust="a_{band}")
_legacy = partial(
    Convention, "Legacy Surveys", "model", unit="nanomaggy", bands="g r i z W1 W2 W3 W4", dust="MW_TRANSMISSION_{band}",
    errors="FLUX_IVAR_{band}",
)  # fmt: skip
_rubin = partial(Convention, "Rubin", bands="u " + GRIZY, extinction="uncorrected", dust="ebv", per_ebv=RUBIN_PER_EBV)
_euclid = partial(
    Convention, "Euclid", unit="uJy", extinction="uncorrected", marker=r"flux_(vis_psf|\w+_templfit|vis_\dfwhm_aper)"
)
_cosmos = partial(Convention, "COSMOS2020", unit="uJy", extinction="uncorrected", marker=r"cfht_ustar_(flux|mag)\w*")
_eazy = partial(Convention, value="f_{band}", errors="e_{band}", needs_errors=True, floor=-90)
EAZY = _eazy(None, None, unit="zp=25")

# Among one survey's families, the earlier is taken.
CONVENTIONS = (
    _sdss_model("dered_{band}", extinction="corrected"),
    _sdss_model("modelMag_{band}"),
    _sdss("model", "modelFlux_{band}", unit="nanomaggy"),
    _sdss("model", "MODELFLUX", unit="nanomaggy", dust="extinction"),
    _sdss("model", "MODELMAG", dust="extinction"),
    _sdss_model("{band}", marker=SDSS_MARKER),
    _sdss("model", "{band}mag", dust="", marker=r"sdss\d*"),
    *(_sdss(name, name + "Mag_{band}") for name in ("cModel", "petro", "fiber", "psf")),
    *(_sdss(name, name + "FLUX", unit="nanomaggy", dust="extinction") for name in ("cModel", "petro", "fiber", "psf")),
    _des("BDF", "BDF_MAG_{band}_CORRECTED", extinction="corrected"),
    _des("BDF", "BDF_MAG_{band}"),
    _des("BDF", "BDF_FLUX_{band}", unit="zp=30", floor=-9e9, limits={}),
    _des("SOF", "SOF_CM_MAG_CORRECTED_{band}", extinction="corrected"),
    _des("SOF", "SOF_CM_MAG_{band}"),
    _des("AUTO", "MAG_AUTO_{band}_DERED", extinction="corrected"),
    _des("AUTO", "MAG_AUTO_{band}", marker=DES_MARKER),
    _hsc("{band}_cmodel_mag", "AB"),
    _hsc("{band}cmodel_mag", "AB"),
    _hsc("{band}_cmodel_flux", "nJy"),
    Convention("KiDS", "GAaP", "MAG_GAAP_{band}", "AB", "u g r i i1 i2 Z Y J H Ks", "corrected",
               limit="MAG_LIM_{band}"),
    *(
        Convention("Pan-STARRS", family, f"{{band}}{kind}{family}Mag", "AB", GRIZY, "uncorrected")
        for family in ("Kron", "Ap", "PSF")
        for kind in ("Mean", "", "F")
    ),
    _legacy("FLUX_{band}", extinction="uncorrected", needs_errors=True),
    _legacy("dered_flux_{band}", extinction="corrected", marker="flux_ivar_.|mw_transmission_.|ls_id|brickid"),
    *(
        _rubin(family, f"{{band}}_{family}{kind}", unit)
        for family in ("gaap1p0", "cModel", "sersic", "kron", "psf")
        for kind, unit in (("Flux", "nJy"), ("Mag", "AB"))
    ),
    Convention("Rubin", None, "mag_{band}_lsst", "AB", "u " + GRIZY),  # RAIL; Roman's mag_{band}_roman joins it
    # Euclid fits no template to VIS, whose PSF flux joins the other bands'.
    *(_euclid(name, f"flux_{{band}}_{name}") for name in ("templfit", "psf", "2fwhm_aper", "sersic")),
    *(_euclid(f"{size}fwhm_aper", f"flux_{{band}}_{size}fwhm_aper") for size in (1, 3, 4)),
    _cosmos("APER2", "{band}_FLUX_APER2"),  # Classic, in which only IRAC and GALEX have a plain _FLUX
    _cosmos("Farmer", "{band}_FLUX"),
    Convention("CANDELS", None, "{band}_FLUX", "uJy", marker=r"(ctio|vimos|kpno|lbc)_u_flux|\w*limiting_magnitude"),
    _eazy("UltraVISTA", None, value="{band}", unit="zp=25", errors="e{band}", marker="ks_tot"),
    _eazy("UNCOVER", None, unit="zp=28.9", marker="use_aper|flag_kron|flag_nearbcg"),
    *(
        Convention("JADES", f"CIRC{size}", f"{{band}}_CIRC{size}", "nJy", marker=r"f\d+[wm]_circ\d_e[in]?")
        for size in range(1, 7)
    ),
    Convention("JADES", "KRON", "{band}_KRON", "nJy", marker=r"f\d+[wm]_(circ\d_e|kron_e[in])"),
    *(
        Convention("S-PLUS", name, "{band}_" + name, "AB", extinction="uncorrected", marker=r"e_j0378_\w+")
        for name in ("auto", "petro", "aper_6", "aper_3", "iso", "PStotal")
    ),
    *(
        Convention("J-PLUS", name, f"mag_{name}_{{band}}", "AB", extinction="uncorrected", marker=r"\w*ujava")
        for name in ("psfcor", "auto")
    ),
    EAZY,
    _eazy(None, None, value="F{band}", unit="zp=25", errors="E{band}", marker=r"e\d+"),
    Convention(  # Le PHARE
        None, None, "f_{band}", None, errors="ferr_{band} f_err_{band}", needs_errors=True,
        limits={"negative_error_is_limit": True},
    ),
    Convention(None, None, "{band}mpro", "vega", "W1 W2 W3 W4", companion=True, limits=NULL_ERROR),
    Convention(None, None, "{band}_m_2mass", "vega", "J H K", companion=True, limits=NULL_ERROR),
    *(Convention(None, None, value, "vega", "J H K", limits=NULL_ERROR) for value in ("{band}_m", "{band}_m_ext")),
)  # fmt: skip
TWO_MASS_MARKERS = ("allwise", "wise", "2mass", "_2mass", "2masx")  # VizieR's columns of their designations

# In each of these lists, the first that a catalogue has is taken.
REDSHIFTS = (
    "z_spec", "zspec", "specz", "spec_z", "zsp", "specz_redshift", "z_spectro", "redshift", "z_true", "ztrue",
    "true_z", "true_redshift", "redshift_true", "zs", "z", "z_noqso",
)  # fmt: skip
ESTIMATES = ("z_phot", "zphot", "photoz", "photo_z", "z_b", "z_best", "z_peak", "zmode", "z_mode", "zph", "z_median")
EXTINCTIONS = (
    "ebv", "ebv_sfd98", "e_bv", "sfd_ebv", "extinction_r", "extinction_i", "a_r", "a_i", "extinction",
    "mw_transmission_r", "gal_ebv", "ebv_mw",
)  # fmt: skip
SPECTRAL_CLASSES = ("class", "spcl", "spectype")
REDSHIFT_WARNINGS = ("zwarning", "zwarn")
# What DESI, SDSS and VIPERS call the positions of their spectra.
SPECTRUM_POSITIONS = (("target_ra", "target_dec"), ("plug_ra", "plug_dec"), ("alpha", "delta"))
# Names that two files may give to the same ids.
OBJECT_IDS = (("bestobjid",), ("objid",), ("objectid",), ("object_id",), ("obj_id",), ("id",))
# By survey and band, what is added to an archive's magnitudes to put them on the AB system.
AB_OFFSETS = {("SDSS", "u"): -0.04, ("SDSS", "z"): 0.02}
PHOTOMETRIC_SYSTEM = "photsys"  # the Legacy Surveys' north and south use different telescopes
# Their system for each RELEASE, in tables that have no PHOTSYS.
RELEASE_SYSTEMS = {8000: "S", 8001: "N", 9010: "S", 9011: "N", 9012: "S", 10000: "S", 10002: "S"}
HIGHEST_REDSHIFT = 20  # above every galaxy's measured redshift


def has_redshift(z: np.ndarray) -> np.ndarray:
    """Catalogues mark a missing redshift with -1, 9.999, 99 and the like. A star's may be just below zero."""
    return (z > -0.02) & (z < HIGHEST_REDSHIFT) & ~((z > 9.989) & (z < 10))
