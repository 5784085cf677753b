"""The options of a prediction, and the result columns that they add to a method's own."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

import numpy as np

from .._util.names import name_list
from ..errors import CubanzError, option
from ..io.source import Chunk, Field, Source
from ..io.values import as_floats
from ..pdfs.base import Pdfs
from ..pdfs.peaks import two_highest_peaks
from ..photometry import Photometry
from ..sed.physics import COSMOLOGY
from ..templatefit.rest_frame import RestFrame
from .fitted import RedshiftModel


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """What a prediction is asked for beyond its method's columns. Each is a keyword of `predict`, and off if false."""

    peaks: bool = False
    at_redshift: str | None = None
    rest_frame: tuple[str, ...] = ()
    model_fluxes: bool = False

    @classmethod
    def of(
        cls, *, peaks: bool, at_redshift: str | None, rest_frame: str | Sequence[str] | None, model_fluxes: bool
    ) -> Self:
        """From a caller's keywords."""
        if not isinstance(at_redshift, str | None):
            raise CubanzError(f"{option('at_redshift')} takes a column's name, not a {type(at_redshift).__name__}.")
        bands = tuple(dict.fromkeys(name_list(rest_frame)))
        return cls(peaks=bool(peaks), at_redshift=at_redshift, rest_frame=bands, model_fluxes=bool(model_fluxes))

    def given(self) -> dict[str, Any]:
        """The options that are on, by name."""
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name))}


NO_OPTIONS = PredictOptions()


class Extra(Protocol):
    """Some further result columns: their `fields`, the catalogue's columns that it `needs`, and any `meta` data."""

    fields: dict[str, Field]
    needs: list[str]
    meta: dict[str, str]

    def columns(self, read: Chunk, inputs: Any, results: Chunk, pdfs: Pdfs | None) -> Chunk:
        """For one piece, from its columns as read, the model's inputs, and the model's answer. Safe in threads."""


class PeakColumns:
    """The two highest peaks of each p(z)."""

    def __init__(self) -> None:
        self.needs: list[str] = []
        self.meta: dict[str, str] = {}
        self.fields = {
            "z_mode": Field(description="Redshift of the highest peak of p(z)"),
            "z_second": Field(description="Redshift of the next peak, or NaN if there is only one"),
            "p_second": Field(description="Probability of the peak at z_second"),
        }

    def columns(self, read: Chunk, inputs: Photometry, results: Chunk, pdfs: Pdfs | None) -> Chunk:
        assert pdfs is not None  # every redshift method gives them
        return dict(zip(self.fields, two_highest_peaks(pdfs), strict=True))


class FitColumns:
    """What follows from fitting spectra to each galaxy, at z_phot or at the redshift in a column."""

    def __init__(self, model: RedshiftModel[Any], source: Source, wanted: PredictOptions, purpose: str) -> None:
        bands = model.origin.bands
        self._fitter = model.required_fitter(purpose)
        self._given = source.column(wanted.at_redshift, option("at_redshift")) if wanted.at_redshift else None
        if self._given and source.fields[self._given].width:
            raise CubanzError(f"Column {self._given} holds vectors. Give {option('at_redshift')} one of redshifts.")
        self.needs = [self._given] if self._given else []
        self.meta = {"FIT_AT": self._given or "z_phot"}
        self.fields = {
            "z_fit": Field(description=f"Redshift of the fit of spectra, from {self._given or 'z_phot'}"),
            "chi2_fit": Field(description="Chi-square of that fit, not reduced"),
        }
        self._rest_frame = RestFrame.of(wanted.rest_frame, bands, self._fitter) if wanted.rest_frame else None
        if self._rest_frame:
            self.meta["COSMO"] = COSMOLOGY
            for name, curve in zip(wanted.rest_frame, self._rest_frame.filters, strict=True):
                self._add(f"rest_{name.replace('.', '_')}", "mag", f"Absolute AB magnitude in {curve.name}")
        self._model_fluxes = wanted.model_fluxes
        for band in bands if wanted.model_fluxes else ():
            self.fields[f"model_flux_{band}"] = Field(unit="nJy", description=f"Flux of the best fit in {band}")

    def _add(self, name: str, unit: str, description: str) -> None:
        """Adds a rest-frame column, unless FITS could not tell it from another."""
        if twin := next((other for other in self.fields if other.lower() == name.lower()), None):
            raise CubanzError(
                f"{option('rest_frame')} would give the columns {twin} and {name}, which differ only in letter case. "
                "Write one band with its set, as in sdss.u."
            )
        self.fields[name] = Field(unit=unit, description=description)

    def columns(self, read: Chunk, inputs: Photometry, results: Chunk, pdfs: Pdfs | None) -> Chunk:
        z = as_floats(read[self._given], self._given, np.float64) if self._given else results["z_phot"]
        fit = self._fitter.fit(inputs, z)
        values = [fit.z, fit.chi2]
        if self._rest_frame:
            values.extend(self._rest_frame.magnitudes(inputs, fit))
        if self._model_fluxes:
            values.extend(fit.flux)
        return {name: column.astype(np.float32) for name, column in zip(self.fields, values, strict=True)}


def redshift_extras(model: RedshiftModel[Any], source: Source, wanted: PredictOptions) -> list[Extra]:
    """What gives the columns that these options add to a redshift model's, in order."""
    extras: list[Extra] = [PeakColumns()] if wanted.peaks else []
    if fitted := [name for name in wanted.given() if name in ("at_redshift", "rest_frame", "model_fluxes")]:
        extras.append(FitColumns(model, source, wanted, option(fitted[0])))
    return extras
