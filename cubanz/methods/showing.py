"""Finds objects in a catalogue by their ids, fits them, and saves a page for each."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from .._util.atomic import PathName, check_outputs, whole_file
from .._util.identifiers import IDS, first_present
from .._util.messages import progress, warn
from .._util.names import name_list
from ..assess.model_figures import save_figure
from ..assess.object_figure import FittedSpectrum, ShownObject
from ..catalog.conventions import has_redshift
from ..catalog.layout import find_redshift
from ..catalog.reader import PhotometryReader
from ..errors import CubanzError, listed, option
from ..io.rows import Rows
from ..io.source import Chunk, chunk_rows, joined
from ..io.values import as_floats, as_text
from ..photometry import Photometry
from ..results import Flag
from ..sed.stars import band_weights, point_source_spectra
from ..templatefit.fixed_redshift import FixedRedshiftFitter
from ..templatefit.point_sources import point_source_sigma
from ..templatefit.tuning import scaled_fits
from .fitted import RedshiftModel

ID_JOINER = ":"  # between the parts of an id that takes several columns
ID_IN_FILE_NAME = 60  # characters


def id_list(ids: Any) -> list[str]:
    """One id, text with commas between ids, or a list of them, as text and without repeats."""
    given = name_list(ids) if isinstance(ids, str) else np.array(ids, object).ravel()
    texts = [(one.decode() if isinstance(one, bytes) else str(one)).strip() for one in given]
    if not texts:
        raise CubanzError("No id was given. Give the id of one object or more.")
    return list(dict.fromkeys(texts))


def _equal(column: np.ndarray, text: str) -> np.ndarray:
    """Which values of an id column the text names. Whole numbers are compared exactly, however long."""
    values = np.ma.getdata(column)
    equal = np.zeros(len(values), bool)
    with suppress(ValueError):  # text that is no number names no number
        equal = values == {"i": int, "u": int, "f": float}.get(values.dtype.kind, str)(text)
    return equal & ~np.ma.getmaskarray(column)


def _comparable(column: np.ndarray) -> np.ndarray:
    """Numbers as they are, and anything else as text without its padding."""
    if column.dtype.kind in "iuf":
        return column
    return np.ma.MaskedArray(np.strings.strip(np.ma.getdata(as_text(column)).astype(str)), np.ma.getmask(column))


def find_rows(reader: PhotometryReader, ids: Sequence[str], extra: Sequence[str]) -> tuple[Chunk, str]:
    """The first row with each id, with the reader's and the `extra` columns; and what the ids are called."""
    source = reader.source
    names = first_present(IDS, source.names)
    where = reader.layout.options.where
    rows = Rows(source, [*reader.columns, *extra], [*reader.exact, *names], where)
    parts = {text: text.split(ID_JOINER) if len(names) > 1 else [text] for text in ids}
    found: dict[str, Chunk] = {}
    counts = dict.fromkeys(ids, 0)
    with progress("Searching", source.rows) as advance:
        for chunk in filter(chunk_rows, rows):
            numbers = np.arange(rows.selected - chunk_rows(chunk), rows.selected)
            keys = [_comparable(chunk[name]) for name in names] or [numbers]
            for text in (text for text in ids if len(parts[text]) == len(keys)):
                matches = np.flatnonzero(np.all(list(map(_equal, keys, parts[text])), axis=0))
                counts[text] += len(matches)
                if len(matches) and text not in found:
                    found[text] = {name: column[matches[:1]] for name, column in chunk.items()}
            advance(chunk_rows(chunk))
    kind = ID_JOINER.join(names) or "row"
    if unknown := [text for text in ids if text not in found]:
        selected = f" among the rows that {option('where')} selects" if where else ""
        remedy = (
            f"Give values of {kind}."
            if names
            else f"It has no id column, so give row numbers: its {rows.selected:,} rows count from 0."
        )
        raise CubanzError(f"{source.label} has no {kind} {listed(unknown, 10)}{selected}. {remedy}")
    if repeated := [text for text in ids if counts[text] > 1]:
        warn(
            "Several rows have the %s %s. The first is shown; choose with %s.", kind, listed(repeated), option("where")
        )
    return joined([found[text] for text in ids]), kind


def _best_star(fitter: FixedRedshiftFitter, one: Photometry) -> FittedSpectrum:
    """The bundled star with the least χ² for one object, on the AB system."""
    spectra = point_source_spectra()
    models = spectra.stars @ band_weights(fitter.filters)
    flux = np.nan_to_num(one.flux[:, 0] / fitter.scales.astype(float))
    sigma = point_source_sigma(one.flux, fitter.noise.sigma(one))[:, 0] / fitter.scales.astype(float)
    weight = np.where(sigma > 0, sigma, np.inf) ** -2
    amplitudes, likelihoods = scaled_fits(flux, weight, models)
    best = likelihoods.argmax()
    model = amplitudes[best] * models[best]
    return FittedSpectrum(
        name=str(spectra.names[best]),
        wavelength=spectra.wavelength,
        spectrum=amplitudes[best] * spectra.stars[best],
        flux=model,
        chi2=float(weight @ (flux - model) ** 2),
    )


def shown_objects(model: RedshiftModel[Any], reader: PhotometryReader, ids: Sequence[str]) -> list[ShownObject]:
    """What the page of each of these objects shows. The galaxy is fitted at the model's own z_phot."""
    fitter = model.required_fitter("To show an object, cubanz")
    redshift = find_redshift(reader.source, reader.layout)
    reader.announce()
    chunk, kind = find_rows(reader, ids, [redshift] if redshift else [])
    photometry, _ = reader.convert(chunk)
    z_spec = as_floats(chunk[redshift], redshift, np.float64) if redshift else np.full(len(ids), np.nan)
    columns, pdfs = model.answer(photometry)
    fit = fitter.fit(photometry, columns["z_phot"])
    errors = np.where(photometry.error > 0, photometry.error, fitter.noise.sigma(photometry))
    shown = []
    for row, text in enumerate(ids):
        galaxy = None
        star = None
        if np.isfinite(z := float(fit.z[row])):
            wavelength, spectrum = fitter.spectrum(fit.coefficients[row], z)
            galaxy = FittedSpectrum(
                name=f"best galaxy at z = {z:.3f}",
                wavelength=wavelength,
                spectrum=spectrum,
                flux=fit.flux[:, row] / fitter.scales,
                chi2=float(fit.chi2[row]),
            )
            star = _best_star(fitter, photometry.take(slice(row, row + 1)))
        shown.append(
            ShownObject(
                title=f"{kind} {text}",
                bands=photometry.bands,
                wavelengths=fitter.wavelengths,
                flux=photometry.flux[:, row] / fitter.scales,
                error=errors[:, row] / fitter.scales,
                sigma=fit.sigma[:, row] / fitter.scales,
                galaxy=galaxy,
                star=star,
                pdf=pdfs[row],
                z_phot=float(columns["z_phot"][row]),
                z_spec=float(z_spec[row]) if has_redshift(z_spec)[row] else np.nan,
                flags=Flag(int(columns["flags"][row])),
            )
        )
    return shown


def page_paths(output: PathName, ids: Sequence[str], inputs: Iterable[PathName] = ()) -> list[Path]:
    """The files that hold these objects' pages, checked as outputs: one PDF, or a PNG for each id."""
    path = Path(output)
    if path.suffix.lower() not in (".png", ".pdf"):
        raise CubanzError(f"Cannot draw to {output}. Give a name that ends in .png or .pdf.")
    paths = [path]
    if path.suffix.lower() == ".png" and len(ids) > 1:
        endings = [re.sub(r"[^\w.+-]", "_", text)[:ID_IN_FILE_NAME] for text in ids]
        if len({ending.lower() for ending in endings}) < len(endings):
            endings = [f"{number}_{ending}" for number, ending in enumerate(endings, 1)]
        paths = [path.with_stem(f"{path.stem}_{ending}") for ending in endings]
    check_outputs(paths, inputs)
    return paths


def save_pages(pages: Iterable[Figure], paths: Sequence[Path]) -> None:
    """Writes the pages to the files that `page_paths` gave, each whole or not at all."""
    if paths[0].suffix.lower() == ".pdf":
        with whole_file(paths[0]) as draft, PdfPages(draft) as document:
            for page in pages:
                document.savefig(page)
    else:
        for page, path in zip(pages, paths, strict=True):
            save_figure(page, path)
