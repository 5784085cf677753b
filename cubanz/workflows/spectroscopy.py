"""A test set, and the models' answers for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from .._util.identifiers import IDS, POSITIONS, first_present
from .._util.messages import held_back
from .._util.threads import Pool, slices
from ..assess.captions import CAPTIONS
from ..assess.sky import SkyCheck, SkySection
from ..assess.study import Study
from ..bands import wavelength
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.samples.repeats import SAME_OBJECT, repeat_columns
from ..catalog.samples.sample import read_sample
from ..errors import on_command_line, option
from ..io.rows import ROW_NUMBER, Rows, sampled
from ..io.source import Chunk, Source, joined
from ..io.values import as_floats
from ..methods.redshift import RedshiftEstimator
from ..photometry import Origin, Photometry, Spectra

R_WAVELENGTH = 6500  # ångströms
SAME_VALUES = 2e-4  # one galaxy's magnitudes and redshift differ by less, if a copy was rounded to four decimals


def trend_option() -> str:
    """The option that names the columns to test for a trend, as the caller writes it."""
    return option("trend" if on_command_line() else "trends")


def middle_band(bands: Sequence[str]) -> int:
    """The index of the band nearest to r, or else of the middle one."""
    distances = [wavelength(band) or np.inf for band in bands]
    return (
        int(np.argmin(np.abs(np.subtract(distances, R_WAVELENGTH))))
        if np.isfinite(distances).all()
        else len(bands) // 2
    )


def controls(photometry: Photometry) -> list[np.ndarray]:
    """A magnitude and a broad colour, which say what kind of galaxy each is."""
    magnitudes = photometry.magnitudes()
    return [
        magnitudes[middle_band(photometry.bands)],
        magnitudes[len(magnitudes) // 4] - magnitudes[-1 - len(magnitudes) // 4],
    ]


def numbers(chunk: Chunk, name: str) -> np.ndarray:
    """A column as floats. Of a vector column, its middle element."""
    values = as_floats(chunk[name], name, np.float64)
    return values if values.ndim == 1 else values.reshape(len(values), -1)[:, values[:1].size // 2]


def study_of(spectra: Spectra, edges: Any = None, title: str = "") -> Study:
    """A study of these spectra, with no entries yet."""
    photometry = spectra.photometry
    magnitude, _ = controls(photometry)
    study = Study(spectra.z, edges=edges, magnitude=magnitude, title=title, groups=spectra.groups)
    study.magnitude_name = f"{photometry.bands[middle_band(photometry.bands)]} (mag)"
    return study


class _NumberedRows(Rows):
    """The rows of a catalogue that have these numbers."""

    def __init__(self, source: Source, names: Sequence[str], exact: Sequence[str], chosen: np.ndarray) -> None:
        super().__init__(source, [*names, ROW_NUMBER], exact, None)
        self._chosen = chosen

    def __iter__(self) -> Iterator[Chunk]:
        for piece in super().__iter__():
            kept = np.isin(piece.pop(ROW_NUMBER), self._chosen)
            yield {name: column[kept] for name, column in piece.items()}


class Spectroscopy:
    """The rows of a catalogue that have redshifts, with their ids, positions and any `wanted` columns."""

    def __init__(
        self, catalog: object, options: ColumnOptions, origin: Origin | None, wanted: Sequence[str] = ()
    ) -> None:
        self.source: Source = open_catalog(catalog, options, origin)
        ids = first_present(IDS, self.source.names)
        position = first_present(POSITIONS, self.source.names)
        wanted = [self.source.column(name, trend_option()) for name in wanted]
        sample = read_sample(
            self.source, options, origin, others=list(dict.fromkeys([ROW_NUMBER, *ids, *position, *wanted]))
        )
        self._rows = sample.usable("score against" if origin else "train on")
        self._reader = sample.reader
        self._redshift = sample.redshift
        self.options = options
        self.origin = sample.origin
        self.rows = sample.rows_read
        self.spectra = sample.spectra_in(self._rows)
        self._by_origin = {self.origin: self.spectra}
        self.directions = sample.directions(self._rows)
        others = {name: column[self._rows] for name, column in sample.others.items()}
        self.numbers = others[ROW_NUMBER]
        self.ids = {name: others[name] for name in ids}
        self.position = [numbers(others, name) for name in position]
        self.wanted = {name: numbers(others, name) for name in wanted}

    def study(self, edges: Any, title: str) -> Study:
        study = study_of(self.spectra, edges, title)
        if self.position:
            study.positions["test"] = (self.position[0], self.position[1])
        return study

    def table(self, rows: np.ndarray, redshifts: bool = True) -> Source:
        """Some of these spectra, by index or mask, as a catalogue to be read with the same options but no `where`."""
        chosen = self.numbers[rows]
        names = [*self._reader.columns, *filter(None, [self._redshift] * redshifts)]
        exact = [*self._reader.exact, *repeat_columns(self.source)]
        table = sampled(_NumberedRows(self.source, names, exact, chosen), len(chosen))
        table.label = f"A draw from {self.source.label}"
        return table

    def spectra_for(self, model: RedshiftEstimator[Any, Any]) -> Spectra:
        """These spectra, with their photometry as the model reads it."""
        origin = model.fitted.origin
        if origin not in self._by_origin:
            with held_back():
                photometry = read_sample(self.source, self.options, origin).photometry.take(self._rows)
            self._by_origin[origin] = replace(self.spectra, photometry=photometry)
        return self._by_origin[origin]

    def add_model(self, study: Study, model: RedshiftEstimator[Any, Any], threads: int | None, **facts: Any) -> None:
        """Adds a model's answers to the study."""
        photometry = self.spectra_for(model).photometry
        start = perf_counter()
        with Pool(threads) as pool:
            answers = pool.map(
                lambda rows: model.answer(photometry.take(rows)), slices(len(photometry), model.piece_rows)
            )
        facts["rows_per_second"] = len(photometry) / (perf_counter() - start)
        facts["built_in"] = True
        columns = joined([found for found, _ in answers])
        batches = [batch for _, batch in answers]
        pdfs = type(batches[0]).join(batches)
        if target := model.info().get("target"):
            facts["target"] = target
            study.figures = study.figures or {CAPTIONS["coverage"]: model.target_figure()}
        extras = {name: columns[name] for name in ("odds", "flags", "n_clusters") if name in columns}
        study.add(model.method, columns["z_phot"], columns["z_mean"], pdfs, facts, **extras)

    def trends(self, study: Study) -> SkySection:
        """The checks across the sky of the first method's errors against these spectra."""
        first = study.entries[0]
        check = SkyCheck(
            first.galaxies.z_phot - study.z_true, study.z_true, controls(self.spectra.photometry), *self.position
        )
        return SkySection(f"{first.label} − z_spec in the test set", check, self.wanted, "")

    def repeats(self, training: "Spectroscopy") -> int:
        """How many of these galaxies have the same place as one of the others, or its redshift and magnitudes."""
        from scipy.spatial import KDTree

        other = training.spectra

        def near(ours: np.ndarray, theirs: np.ndarray, distance: float) -> np.ndarray:
            # Opposite fillers, so that two missing values never match.
            ours = np.nan_to_num(ours.T, nan=-9, posinf=-9, neginf=-9)
            theirs = np.nan_to_num(theirs.T, nan=9, posinf=9, neginf=9)
            return np.isfinite(KDTree(theirs).query(ours, distance_upper_bound=distance)[0])

        def magnitudes_and_redshift(spectra: Spectra) -> np.ndarray:
            shared = np.isin(
                spectra.photometry.bands, list(set(other.photometry.bands) & set(self.spectra.photometry.bands))
            )
            return np.vstack([np.nan_to_num(spectra.photometry.magnitudes()[shared]), spectra.z])

        found = near(magnitudes_and_redshift(self.spectra), magnitudes_and_redshift(other), SAME_VALUES)
        if self.directions is not None and training.directions is not None:
            found |= near(self.directions, training.directions, SAME_OBJECT)
        return int(found.sum())
