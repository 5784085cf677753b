"""A toy sky: galaxies whose spectra have one break, which moves through the bands with redshift."""

import numpy as np
from astropy.table import Table


def galaxies(rows, seed=0, bands="ugriz", errors=True):
    rng = np.random.default_rng(seed)
    z, red = rng.uniform(0.05, 0.8, rows), rng.uniform(0.6, 1, rows)
    brightness = 18 + 3 * z + rng.normal(0, 0.7, rows)
    table = Table({"id": np.arange(rows) + 2**60, "ra": rng.uniform(0, 40, rows), "dec": rng.uniform(-5, 5, rows)})
    for band, centre in zip(bands, np.geomspace(3600, 9000, len(bands)), strict=True):
        rest = np.log(centre / (1 + z) / 4000)
        true = brightness + red * (1.5 / (1 + np.exp(rest / 0.08)) - rest) + rng.normal(0, 0.02, rows)
        error = 0.035 + 0.03 * 10 ** (0.4 * (true - 22))
        table[f"mag_{band}"] = (true + error * rng.normal(size=rows)).astype(np.float32)
        if errors:
            table[f"mag_err_{band}"] = error.astype(np.float32)
    table["redshift"] = z
    return table


def renamed(table, value, error):
    """The same galaxies, with their bands under other patterns."""
    table = table.copy()
    for band in "ugriz":
        table.rename_columns([f"mag_{band}", f"mag_err_{band}"], [value.format(band=band), error.format(band=band)])
    return table


def as_fluxes(table, value="flux_{band}", error="flux_err_{band}", zero_point=31.4, unit=None):
    result = table["id", "ra", "dec", "redshift"]
    for band in "ugriz":
        flux = 10 ** (0.4 * (zero_point - np.array(table[f"mag_{band}"], float)))
        sigma = flux * np.array(table[f"mag_err_{band}"]) * 0.4 * np.log(10)
        result[value.format(band=band)] = flux
        result[error.format(band=band)] = sigma**-2 if "ivar" in error.lower() else sigma
        result[value.format(band=band)].unit = unit
    return result


def assert_same(a, b, names=("z_phot", "z_lo68", "z_hi95", "flags"), tolerance=0):
    assert len(a) == len(b)
    for name in names:
        left, right = (np.ma.filled(np.ma.asarray(t[name], np.float32), np.nan) for t in (a, b))
        np.testing.assert_allclose(left, right, rtol=0, atol=tolerance, err_msg=name)
