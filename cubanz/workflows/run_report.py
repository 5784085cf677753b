"""The report of `run`: one page that needs no test set."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from .. import __version__
from .._util.atomic import PathName
from .._util.identifiers import POSITIONS, first_present
from ..assess import figures
from ..assess.captions import PDF_SCORES, POINT_SCORES
from ..assess.model_figures import overview_figure
from ..assess.page import Page
from ..assess.report import POINT, WHOLE, cell, expected_scores, score_table
from ..assess.study import Study
from ..assess.summary import FEW_GALAXIES, NOTABLE_SHARE, interval_doubts
from ..assess.totals import CatalogTotals
from ..assess.totals_figures import maps_figure, redshifts_figure
from ..coverage.target import BLIND_SPOT
from ..errors import option
from ..io.files import open_source
from ..io.source import CHUNK_ROWS, pieces
from ..methods.redshift import RedshiftEstimator
from ..pdfs.base import Pdfs
from ..photometry import Spectra
from ..results import FLAG_MEANINGS, Flag
from .spectroscopy import numbers, study_of

Model = RedshiftEstimator[Any, Any]
MATCH_LABELS = {
    "by": "matched by",
    "radius": "radius (arcsec)",
    "offset_ra": "offset in right ascension (arcsec)",
    "offset_dec": "offset in declination (arcsec)",
    "separation": "median separation (arcsec)",
    "chance": "matches to expect by chance",
    "flagged": "left out for their quality flags",
    "disagreeing": "left out since they disagree",
}


def catalog_totals(results: Sequence[PathName] | Table) -> CatalogTotals:
    """The totals of a table of results, or of result files, which are read piece by piece."""
    totals = CatalogTotals()
    for result in [results] if isinstance(results, Table) else results:
        source = open_source(result, usable=lambda table: "z_phot" in table.names)
        position = first_present(POSITIONS, source.names)
        for chunk in pieces(source.chunks(["z_phot", "flags", *position]), CHUNK_ROWS):
            flags = numbers(chunk, "flags").astype(int)
            totals.add(numbers(chunk, "z_phot"), flags, [numbers(chunk, name) for name in position])
    return totals


def _out_of_fold_study(model: Model, spectra: Spectra, pdfs: Pdfs) -> Study | None:
    """None if no galaxy has an estimate."""
    z_phot = pdfs.quantile(0.5)
    if np.isnan(z_phot).all():
        return None
    study = study_of(spectra)
    facts = {"target": target} if (target := model.info().get("target")) else {}
    study.add(model.method, z_phot, pdfs=pdfs, facts=facts)
    return study


def _doubts(model: Model, totals: CatalogTotals, study: Study | None) -> Iterator[str]:
    if not model.fitted.spectra:
        yield (
            "Nothing has checked this model: it had no spectra, so its redshifts and intervals rest on simulated "
            f"galaxies alone. Give {option('spectra')} to train and score it on real ones."
        )
    if study:
        if len(study.z_true) < FEW_GALAXIES:
            yield f"There are only {len(study.z_true)} spectra, so every score is rough."
        if missing := study.entries[0].scores["no_estimate"]:
            yield f"{missing:,} spectra have no out-of-fold redshift. They count as outliers, but not in the NMAD."
        yield from interval_doubts(study, "spectra")
    elif model.fitted.spectra:
        yield "There are no out-of-fold redshifts to score."
    for flag in (Flag.NO_ESTIMATE, Flag.OUTSIDE_COVERAGE, Flag.UNKNOWN, Flag.POINT_SOURCE):
        if totals.flagged[flag] > NOTABLE_SHARE * totals.rows:
            yield f"{totals.flagged[flag] / totals.rows:.0%} of the rows have flag {flag.value}: {FLAG_MEANINGS[flag]}."
    if caution := model.info().get("target", {}).get("caution"):
        yield caution
    if model.fitted.spectra:
        yield BLIND_SPOT


def _summary(page: Page, model: Model, totals: CatalogTotals, study: Study | None) -> None:
    page.heading("Summary")
    lines = [f"Of {totals.rows:,} rows, {totals.passed:,} pass the cut flags & 3 == 0."]
    if study:
        scores = study.entries[0].scores
        lines.append(
            f"On {scores['rows']:,} spectra, out of fold, the NMAD is {cell(scores['nmad'], '.4f')} and "
            f"{scores['outliers']:.2%} are outliers. The 68% intervals hold {scores['coverage68']:.1%} of them."
        )
    page.bullets(lines)
    page.heading("What to distrust", 3)
    page.bullets(_doubts(model, totals, study))


def _scores(page: Page, study: Study, pdfs: Pdfs) -> None:
    page.heading("Out-of-fold scores")
    page.paragraph("Each galaxy with a spectrum is scored by networks that were not trained on it. All count equally.")
    score_table(page, study, POINT, POINT_SCORES)
    score_table(page, study, WHOLE, PDF_SCORES)
    page.figure("overview", overview_figure(study.z_true, study.entries[0].galaxies.z_phot, pdfs))
    page.figure("magnitude", figures.magnitude_figure(study))


def _redshifts(page: Page, totals: CatalogTotals, spectra: Spectra | None) -> None:
    page.heading("n(z)")
    if figure := redshifts_figure(totals, None if spectra is None else spectra.z):
        page.figure("redshifts", figure)
    else:
        page.paragraph("No row has a redshift.")


def _flags(page: Page, model: Model, totals: CatalogTotals) -> None:
    page.heading("Flags")
    counts = {
        f"{flag.value}: {FLAG_MEANINGS[flag]}": count
        for flag, count in totals.flagged.items()
        if count or flag in model.FLAGS
    }
    counts["neither 1 nor 2"] = totals.passed
    rows = [[f"{count:,}", f"{count / max(totals.rows, 1):.2%}", label] for label, count in counts.items()]
    page.table(["rows", "share", "flag"], rows, "A row can have several flags.")


def _coverage(page: Page, model: Model) -> None:
    page.heading("Coverage")
    if target := model.fitted.target:
        page.paragraph(
            f"The spectra do not cover {target.uncovered:.1%} of a sample of {target.galaxies:,} rows. "
            "No score speaks for those."
        )
        page.figure("coverage", model.target_figure())
    elif model.fitted.spectra:
        page.paragraph("The catalogue was not compared with the spectra. Flag 2 marks the rows that are unlike them.")
    else:
        page.paragraph("No spectra cover the catalogue. Flag 64 marks the rows that are unlike any simulated galaxy.")


def _sky(page: Page, totals: CatalogTotals) -> None:
    page.heading("The sky")
    if not totals.sky.objects:
        page.paragraph("There is no map, since the catalogue has no positions: columns such as ra and dec, in degrees.")
        return
    page.figure("maps", maps_figure(totals.sky))
    if missing := totals.rows - totals.sky.objects:
        page.paragraph(f"Rows with no valid position, which are not on the maps: {missing:,}.")


def _fact(value: Any) -> str:
    if isinstance(value, Mapping):
        return "(" + "; ".join(f"{name}: {_fact(item)}" for name, item in value.items()) + ")"
    if isinstance(value, list | tuple):
        return ", ".join(map(_fact, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return cell(float(value), ".4g")
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


def _facts(page: Page, facts: Mapping[str, Any]) -> None:
    page.bullets(f"{name.replace('_', ' ')}: {_fact(value)}" for name, value in facts.items() if value is not None)


def write_run_report(
    path: PathName,
    *,
    model: Model,
    results: Sequence[PathName] | Table,
    spectra: Spectra | None,
    pdfs: Pdfs | None,
    match_report: Mapping[str, Any] | None,
    title: str,
) -> None:
    """Writes one HTML file, and a PDF of each figure, on a run's `results`, which are files or a table.

    `spectra` are those that the model was trained on, `pdfs` their out-of-fold p(z), and `match_report` the figures
    of the cross-match. Each is None if the run had none.
    """
    totals = catalog_totals(results)
    study = None if spectra is None or pdfs is None else _out_of_fold_study(model, spectra, pdfs)
    page = Page(title or "Photometric redshifts")
    _summary(page, model, totals, study)
    if study and pdfs is not None:
        _scores(page, study, pdfs)
        expected_scores(page, study)
    elif model.held_out:
        page.heading("Scores of held-out spectra")
        _facts(page, model.held_out)
    _redshifts(page, totals, spectra)
    _flags(page, model, totals)
    _coverage(page, model)
    _sky(page, totals)
    if match_report:
        page.heading("The match with the spectra")
        _facts(page, {MATCH_LABELS.get(name, name): value for name, value in match_report.items()})
    page.heading("The model")
    _facts(page, {name: value for name, value in model.info().items() if name not in ("held_out", "target")})
    page.paragraph(f"Written by cubanz {__version__}.")
    page.write(path)
