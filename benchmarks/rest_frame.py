"""Compares rest-frame magnitudes with eazy-py's on Blue Jay and kcorrect's on the demo galaxies, and times them."""

import time
import warnings
from importlib.resources import files
from typing import Any

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table, vstack
from common import data_folder, print_table, timed
from kcorrect.kcorrect import Kcorrect

import cubanz
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample
from cubanz.sed.physics import HUBBLE, MATTER

METHODS = {"cubanz": {"simulate": False, "committee": 1}, "deep-field": {"learn": False, "simulate": False}}
DEMO_ROWS = 2000
TIMED_COPIES = 100


def differences(ours: Any, theirs: Any) -> str:
    """The median of the absolute differences, and then the signed median."""
    difference = np.asarray(ours - theirs)
    return f"{np.nanmedian(np.abs(difference)):.3f} ({np.nanmedian(difference):+.3f})"


def against_eazy() -> None:
    """U−V and V−J at eazy-py's own photometric redshifts."""
    folder = data_folder() / "deep"
    catalog = Table.read(folder / "bluejay/phot_cat_norm_3dhst.cat", format="ascii.commented_header")
    eazy = Table.read(folder / "bluejay/eazy_answers.fits")
    np.testing.assert_array_equal(catalog["id"], eazy["id"])
    catalog["z_eazy"] = eazy["z_phot"]
    fitted = eazy["restV"] > 0
    catalog = catalog[fitted]
    eazy = eazy[fitted]
    columns = {"translate": folder / "bluejay/zphot_norm_3dhst.translate", "unit": "zp=25", "threads": 1}
    rows = []
    for method, settings in METHODS.items():
        model = cubanz.create(method, **settings).fit(catalog, filters=folder / "eazy/FILTER.RES.latest", **columns)
        ours = model.predict(catalog, at_redshift="z_eazy", rest_frame="U,V,J", **columns)
        colours = [
            differences(ours[f"rest_{a}"] - ours[f"rest_{b}"], -2.5 * np.log10(eazy[f"rest{a}"] / eazy[f"rest{b}"]))
            for a, b in ("UV", "VJ")
        ]
        rows.append([method, *colours])
    print_table(["Blue Jay, less eazy-py", "U−V", "V−J"], rows)


def kcorrect_magnitudes(model: Any, catalog: Table) -> np.ndarray:
    """kcorrect's absolute ugriz, from the same dereddened AB fluxes, with its usual floors on SDSS's errors."""
    sample = read_sample(catalog, ColumnOptions(), model.fitted.origin, None)
    scales = 1e-9 / 3631 / model.fitted.fitter.scales
    maggies = sample.photometry.flux.T * scales
    floors = np.array([0.05, 0.02, 0.02, 0.02, 0.03])
    ivar = 1 / ((sample.photometry.error.T * scales) ** 2 + (floors * maggies) ** 2)
    peer = Kcorrect(
        responses=[f"sdss_{band}0" for band in "ugriz"],
        redshift_range=[0, 1],
        nredshift=300,
        cosmo=FlatLambdaCDM(H0=HUBBLE, Om0=MATTER),
    )
    coefficients = peer.fit_coeffs(redshift=sample.z, maggies=maggies, ivar=ivar)
    return peer.absmag(redshift=sample.z, maggies=maggies, ivar=ivar, coeffs=coefficients)


def against_kcorrect() -> None:
    """Absolute ugriz at the spectroscopic redshifts, and the speed on one core."""
    catalog = Table.read(files("cubanz") / "data" / "sdss_galaxies.fits")[:DEMO_ROWS]
    many = vstack([catalog] * TIMED_COPIES)
    rows = []
    speeds = []
    theirs = None
    for method, settings in METHODS.items():
        model = cubanz.create(method, **settings).fit(catalog, threads=1)
        start = time.perf_counter()
        ours = model.predict(catalog, at_redshift="Z", rest_frame="u,g,r,i,z", threads=1)
        first = time.perf_counter() - start
        theirs = kcorrect_magnitudes(model, catalog) if theirs is None else theirs
        rows.append([method, *(differences(ours[f"rest_{band}"], theirs[:, at]) for at, band in enumerate("ugriz"))])
        seconds = [
            timed(lambda model=model, bands=bands: model.predict(many, rest_frame=bands, threads=1), repeats=1)[0]
            for bands in ("", "U,V,J")
        ]
        speeds.append([method, f"{first:.2f}", *(f"{len(many) / each:,.0f}" for each in seconds)])
    print_table(["demo, less kcorrect", *"ugriz"], rows)
    print_table(["method", "first call, s", "galaxies/s", "with U,V,J"], speeds)


if __name__ == "__main__":
    warnings.simplefilter("ignore", cubanz.CubanzWarning)
    against_kcorrect()
    against_eazy()
