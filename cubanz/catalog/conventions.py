"""How surveys name their columns. Everything here is data, and letter case never matters."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

# The text reader needs these conventions too, so they are defined in a lower layer.

Extinction = Literal["corrected", "uncorrected"]


@dataclass(frozen=True)
class Convention:
    """One family of photometry. A pattern with no {band} names a vector column, with one element for each band."""

    survey: str | None
    family: str | None
    value: str
    errors: str  # patterns, with spaces between; one that holds "ivar" is an inverse variance
    unit: str | None  # None if only the file or the user can say
    bands: str = ""  # with spaces between; empty for any
    extinction: Extinction | None = None  # None if unknown
    dust: str = ""  # patterns for the extinction in magnitudes, the transmission, or E(B-V)
    per_ebv: dict[str, float] = field(default_factory=dict, hash=False)
    marker: str = ""  # a regular expression that some column must match
    needs_errors: bool = False
    floor: float = float("-inf")  # a flux below this is unobserved
    companion: bool = False  # joins another family's bands, where others compete with them
    last_resort: bool = False  # never competes


def _sdss(family: str, value: str, errors: str, unit: str = "asinh") -> Convention:
    dust = "extinction_{band}" if "{" in value else "extinction"
    return Convention("SDSS", family, value, errors, unit, UGRIZ, "uncorrected", dust)


def _des(family: str, value: str, errors: str, corrected: bool = False) -> Convention:
    per_ebv = {"g": 3.186, "r": 2.140, "i": 1.569, "z": 1.196, "y": 1.048}
    state: Extinction = "corrected" if corrected else "uncorrected"
    return Convention("DES", family, value, errors, "AB", "g r i z Y", state, "a_fiducial_{band} ebv_sfd98", per_ebv)


def _hsc(value: str, unit: str) -> Convention:
    return Convention(
        "HSC", "cmodel", value, f"{value}err {value}sigma {value}_err", unit, GRIZY, "uncorrected", "a_{band}"
    )


def _rubin(family: str, kind: str) -> Convention:
    per_ebv = {"u": 4.81, "g": 3.64, "r": 2.70, "i": 2.06, "z": 1.58, "y": 1.31}
    value, unit = f"{{band}}_{family}{kind}", "AB" if kind == "Mag" else "nJy"
    return Convention("Rubin", family, value, value + "Err", unit, "u " + GRIZY, "uncorrected", "ebv", per_ebv)


def _pan_starrs(family: str, kind: str) -> Convention:
    value = f"{{band}}{kind}{family}Mag"
    return Convention("Pan-STARRS", family, value, value + "Err", "AB", GRIZY, "uncorrected")


UGRIZ = "u g r i z"
GRIZY = "g r i z y"
SDSS_ERRORS = "modelMagErr_{band} err_{band}"
MAG_ERRORS = "mag_err_{band} magerr_{band} mag_{band}_err mag_{band}_error err_mag_{band} e_mag_{band} err_{band}"
BARE_ERRORS = "{band}_err {band}err {band}_error err_{band} e_{band} d{band} sigma_{band} {band}_sigma"
FLUX_ERRORS = "flux_err_{band} fluxerr_{band} flux_{band}_err flux_error_{band} e_flux_{band} flux_ivar_{band}"

# Among one survey's families, the earlier is taken.
CONVENTIONS = (
    Convention("SDSS", "model", "dered_{band}", SDSS_ERRORS, "asinh", UGRIZ, "corrected"),
    _sdss("model", "modelMag_{band}", SDSS_ERRORS),
    _sdss("model", "modelFlux_{band}", "modelFluxIvar_{band}", "nanomaggy"),
    _sdss("model", "MODELFLUX", "MODELFLUX_IVAR", "nanomaggy"),
    _sdss("model", "MODELMAG", "MODELMAGERR"),
    Convention("SDSS", "model", "{band}", SDSS_ERRORS, "asinh", UGRIZ, "uncorrected", "extinction_{band}"),
    Convention("SDSS", "model", "{band}mag", "e_{band}mag", "asinh", UGRIZ, "uncorrected", marker=r"sdss\d*"),
    *(_sdss(name, f"{name}Mag_{{band}}", f"{name}MagErr_{{band}}") for name in ("cModel", "petro", "fiber", "psf")),
    *(_sdss(name, f"{name}FLUX", f"{name}FLUX_IVAR", "nanomaggy") for name in ("cModel", "petro", "fiber", "psf")),
    _des("BDF", "BDF_MAG_{band}_CORRECTED", "BDF_MAG_ERR_{band}", corrected=True),
    _des("BDF", "BDF_MAG_{band}", "BDF_MAG_ERR_{band}"),
    _des("SOF", "SOF_CM_MAG_CORRECTED_{band}", "SOF_CM_MAG_ERR_{band}", corrected=True),
    _des("AUTO", "MAG_AUTO_{band}_DERED", "MAGERR_AUTO_{band}", corrected=True),
    _des("AUTO", "MAG_AUTO_{band}", "MAGERR_AUTO_{band}"),
    _hsc("{band}_cmodel_mag", "AB"),
    _hsc("{band}cmodel_mag", "AB"),
    _hsc("{band}_cmodel_flux", "nJy"),
    Convention("KiDS", "GAaP", "MAG_GAAP_{band}", "MAGERR_GAAP_{band}", "AB", "u g r i Z Y J H Ks", "corrected"),
    *(_pan_starrs(family, kind) for family in ("Kron", "Ap", "PSF") for kind in ("Mean", "", "F")),
    Convention(
        "Legacy Surveys", "model", "FLUX_{band}", "FLUX_IVAR_{band}", "nanomaggy", "g r i z W1 W2 W3 W4",
        "uncorrected", "MW_TRANSMISSION_{band}", needs_errors=True,
    ),
    *(_rubin(family, kind) for family in ("gaap1p0", "cModel", "sersic", "kron", "psf") for kind in ("Flux", "Mag")),
    Convention("Rubin", None, "mag_{band}_lsst", "mag_err_{band}_lsst", "AB", "u " + GRIZY),  # RAIL
    Convention(None, None, "mag_{band}", MAG_ERRORS, "AB", companion=True),
    Convention(None, None, "{band}_mag", "{band}_mag_err {band}_magerr {band}_err e_{band}_mag", "AB"),
    Convention(None, None, "{band}mag", "e_{band}mag {band}magerr {band}mag_err", "AB"),  # VizieR
    Convention(None, None, "f_{band}", "e_{band}", "zp=25", needs_errors=True, floor=-90),  # EAZY
    Convention(None, None, "f_{band}", "ferr_{band} f_err_{band}", None, needs_errors=True),  # Le PHARE
    Convention(None, None, "F{band}", "e_F{band}", None, needs_errors=True),  # VizieR
    Convention(None, None, "flux_{band}", FLUX_ERRORS, None),
    Convention(None, None, "{band}_flux", "{band}_flux_err {band}_fluxerr {band}_flux_ivar", None),
    Convention(None, None, "{band}mpro", "{band}sigmpro", "vega", "W1 W2 W3 W4", companion=True),  # WISE
    Convention(None, None, "{band}_m_2mass", "{band}_msig_2mass", "vega", "J H K", companion=True),
    Convention(None, None, "{band}", BARE_ERRORS, "AB", last_resort=True),
)  # fmt: skip

# In each of these lists, the first that a catalogue has is taken.
REDSHIFTS = (
    "z_spec", "zspec", "specz", "spec_z", "zsp", "specz_redshift", "z_spectro", "redshift", "z_true", "ztrue",
    "true_z", "true_redshift", "redshift_true", "zs", "z",
)  # fmt: skip
ESTIMATES = ("z_phot", "zphot", "photoz", "photo_z", "z_b", "z_best", "z_peak", "zmode", "z_mode", "zph", "z_median")
EXTINCTIONS = (
    "ebv", "ebv_sfd98", "e_bv", "sfd_ebv", "extinction_r", "extinction_i", "a_r", "a_i", "extinction",
    "mw_transmission_r",
)  # fmt: skip
SPECTRAL_CLASSES = ("class", "spcl", "spectype")
REDSHIFT_WARNINGS = ("zwarning", "zwarn")
# By survey and band, what is added to an archive's magnitudes to put them on the AB system.
AB_OFFSETS = {("SDSS", "u"): -0.04, ("SDSS", "z"): 0.02}
PHOTOMETRIC_SYSTEM = "photsys"  # the Legacy Surveys' north and south use different telescopes
HIGHEST_REDSHIFT = 20  # above every galaxy's measured redshift


def has_redshift(z: np.ndarray) -> np.ndarray:
    """Catalogues mark a missing redshift with -1, 9.999, 99 and the like. A star's may be just below zero."""
    return (z > -0.02) & (z < HIGHEST_REDSHIFT) & ~((z > 9.989) & (z < 10))
