"""Measures a training set's typical errors, so that its model can take a catalogue that states none."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..pdfs.base import Pdfs
from ..photometry import Photometry, Spectra, TypicalErrors
from .calibration import widening
from .inputs import typical_noise

BINS = 12
FEWEST_IN_BIN = 10  # so that no bin describes a single galaxy
FEWEST_TO_JUDGE = 200  # spectra; with fewer, the measured widening is mostly noise
LEAST_WIDENING = 1.05  # another catalogue's depth is seldom quite the training set's


def _error_table(photometry: Photometry) -> TypicalErrors:
    fluxes = np.zeros((len(photometry.bands), BINS), np.float32)
    errors = np.repeat(typical_noise(photometry)[:, None], BINS, axis=1)
    for band, (flux, error) in enumerate(zip(photometry.flux, photometry.error, strict=True)):
        rows = np.flatnonzero(np.isfinite(flux) & (error > 0))
        if len(rows) >= FEWEST_IN_BIN:
            groups = np.array_split(rows[np.argsort(flux[rows])], min(len(rows) // FEWEST_IN_BIN, BINS))
            places = np.linspace(0, len(groups) - 1, BINS).round().astype(int)
            fluxes[band] = np.array([flux[group].mean(dtype=float) for group in groups])[places]
            errors[band] = np.exp([np.log(error[group]).mean() for group in groups])[places]
    return TypicalErrors(fluxes, errors, LEAST_WIDENING)


def typical_errors(galaxies: Photometry, spectra: Spectra, estimate: Callable[[Photometry], Pdfs]) -> TypicalErrors:
    """The typical errors of these galaxies, with the widening that the spectra's p(z) need when given those."""
    table = _error_table(galaxies)
    if len(spectra) < FEWEST_TO_JUDGE:
        return table
    own = spectra.photometry
    borrowed = replace(own, error=np.array([table.at(band, flux) for band, flux in enumerate(own.flux)], np.float32))
    needed = widening(estimate(borrowed), spectra) / widening(estimate(own), spectra)
    return replace(table, widening=float(np.clip(needed, LEAST_WIDENING, 10)))
