"""Every model over one catalogue without spectra, in one streaming pass."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._util.messages import progress
from .._util.threads import Pool
from ..assess.sky import SkyCheck
from ..assess.study import SkySection
from ..catalog.conventions import EXTINCTIONS, POSITIONS, first_present
from ..catalog.options import ColumnOptions
from ..io.rows import Reservoir, Rows
from ..io.source import Chunk, Field, Source, chunk_rows
from ..io.writers import table_writer
from ..methods.estimator import Estimator
from ..methods.prediction import passed_columns
from ..methods.templates import TemplateFitter
from .spectroscopy import controls, numbers

SKY_ROWS = 1_000_000  # the checks use a random sample of any more
LEFT_OUT = ("z_mean", "z_lo95", "z_hi95", "n_bands", "mu_min", "z_phot_err", "z_cluster_err", "z_whole_err")


def column_name(column: str, model: Estimator) -> str:
    return column if column.startswith("p_galaxy") else f"{column}_{model.method.replace('-', '_')}"


def _pair(models: Sequence[Estimator]) -> list[Estimator]:
    """A trained method and a template one, whose faults have least in common. Failing that, any two."""
    redshifts = [model for model in models if "z_phot" in model.COLUMNS]
    fitters = sorted(
        (m for m in redshifts if isinstance(m, TemplateFitter)), key=lambda m: m.held_out.get("nmad", np.inf)
    )
    trained = [model for model in redshifts if model not in fitters]
    return [trained[0], fitters[0]] if trained and fitters else redshifts[:2]


def run_survey(
    models: Sequence[Estimator],
    source: Source,
    options: ColumnOptions,
    trends: Sequence[str],
    cells: np.ndarray,
    path: Path,
    threads: int | None,
) -> SkySection | str:
    """Writes the table, and returns what the checks across the sky need. The first model gives redshifts."""
    readers = [m.reader(source, options if "z_phot" in m.COLUMNS else ColumnOptions()) for m in models]
    results = {
        column_name(c, m): Field(description=f"{m.method}: {text}")
        for m in models
        for c, text in m.COLUMNS.items()
        if c not in LEFT_OUT
    }
    position, extinction = (
        first_present(POSITIONS, source.names),
        first_present(tuple((n,) for n in EXTINCTIONS), source.names),
    )
    tested = list(dict.fromkeys([*extinction, *(source.column(name, "--trend") for name in trends)]))
    passed = passed_columns(source, readers[0].columns + tested, results)
    names = [name for reader in readers for name in reader.columns]
    rows = Rows(source, names, list(passed.values()), options.where, min(model.piece_rows for model in models))
    pair, clustered = _pair(models), [model for model in models if "n_clusters" in model.COLUMNS]

    def work(piece: Chunk) -> tuple[Chunk, Chunk, np.ndarray]:
        table, inputs = (
            {new: piece[name] for new, name in passed.items()},
            [reader.convert(piece) for reader in readers],
        )
        for model, (values, _) in zip(models, inputs, strict=True):
            table |= {
                column_name(c, model): column for c, column in model.answer(values)[0].items() if c not in LEFT_OUT
            }
        z = [table[column_name("z_phot", model)] for model in pair]
        marks = [z[0] - z[-1], z[0], *controls(inputs[0][0]), *(numbers(piece, name) for name in (*position, *tested))]
        return table, {str(at): mark.astype(np.float32) for at, mark in enumerate(marks)}, inputs[0][1]

    sample, counts, met = (
        Reservoir(SKY_ROWS),
        {model.method: np.zeros((2, len(cells) - 1), int) for model in clustered},
        np.array(0),
    )
    meta = {"CUBANZ": models[0].provenance()["CUBANZ"]} | {
        f"MODEL{at}": f"{m.method} {m.hash}" for at, m in enumerate(models, 1)
    }
    fields = {new: source.fields[name] for new, name in passed.items()} | results
    readers[0].announce()
    with (
        Pool(threads) as pool,
        table_writer(path, fields, meta) as write,
        progress("The catalogue", source.rows) as advance,
    ):
        for table, marks, more in pool.stream(work, rows):
            write(table)
            sample.add(marks)
            met = met + more
            for model in clustered:
                z, matched = table[column_name("z_phot", model)], table[column_name("n_clusters", model)] > 0
                counts[model.method] += [np.histogram(z[kind], cells)[0] for kind in (matched, ~matched)]
            advance(chunk_rows(table))
    readers[0].report(met)
    if len(pair) < 2:
        return "These checks need two methods, best a trained one and a template one. See --methods and --filters."
    difference, z, magnitude, colour, *others = sample.sample().values()
    check = SkyCheck(difference, z, [magnitude, colour], *others[: len(position)])
    columns = dict(zip(tested, others[len(position) :], strict=True))
    return SkySection(f"{pair[0].method} − {pair[1].method}", check, columns, next(iter(extinction), None), counts)
