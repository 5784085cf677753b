"""Every model over one catalogue without spectra, in one streaming pass."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._util.identifiers import POSITIONS, first_present
from ..assess.entries import method_label
from ..assess.sky import SkyCheck, SkySection
from ..catalog.conventions import EXTINCTIONS
from ..catalog.options import ColumnOptions
from ..catalog.stream import CatalogStream, Piece
from ..errors import option
from ..io.rows import Reservoir
from ..io.source import Chunk, Field, Source
from ..io.writers import table_writer
from ..methods.contract import Estimator
from ..methods.prediction import passed_columns
from ..methods.templates import TemplateFitter
from .spectroscopy import controls, numbers, trend_option

SKY_ROWS = 500_000  # the checks use a random sample of any more
LEFT_OUT = ("z_mean", "z_lo95", "z_hi95", "n_bands", "mu_min", "z_phot_err", "z_cluster_err", "z_whole_err")


def column_name(column: str, model: Estimator[Any, Any]) -> str:
    return column if column.startswith("p_galaxy") else f"{column}_{model.method.replace('-', '_')}"


def _pair(models: Sequence[Estimator[Any, Any]]) -> list[Estimator[Any, Any]]:
    """A trained method and a template one, whose faults have least in common. Failing that, any two."""
    redshifts = [model for model in models if "z_phot" in model.COLUMNS]
    fitters = [model for model in redshifts if isinstance(model, TemplateFitter)]
    fitters.sort(key=lambda model: model.held_out.get("nmad", np.inf))
    trained = [model for model in redshifts if model not in fitters]
    return [trained[0], fitters[0]] if trained and fitters else redshifts[:2]


def compare_on_catalog(
    models: Sequence[Estimator[Any, Any]],
    source: Source,
    options: ColumnOptions,
    trends: Sequence[str],
    cells: np.ndarray,
    path: Path,
    threads: int | None,
) -> SkySection | str:
    """Writes the table, and returns the sky checks or why there are none. The first model gives redshifts."""
    gc.collect()  # training can leave 100 MB of arrays in reference cycles
    readers = [m.reader(source, options if "z_phot" in m.COLUMNS else ColumnOptions()) for m in models]
    results = {
        column_name(c, m): Field(description=f"{m.method}: {text}")
        for m in models
        for c, text in m.result_columns.items()
        if c not in LEFT_OUT
    }
    position = first_present(POSITIONS, source.names)
    extinction = first_present(tuple((name,) for name in EXTINCTIONS), source.names)
    tested = list(dict.fromkeys([*extinction, *(source.column(name, trend_option()) for name in trends)]))
    first_reader, *other_readers = readers
    passed = passed_columns(source, first_reader.columns + tested, results)
    stream = CatalogStream(
        first_reader,
        options.where,
        columns=[name for reader in other_readers for name in reader.columns],
        exact=list(passed.values()),
        piece_rows=min(model.piece_rows for model in models),
    )
    pair = _pair(models)
    clustered = [model for model in models if "n_clusters" in model.COLUMNS]

    def work(piece: Piece[Any]) -> tuple[Chunk, Chunk]:
        """The piece's rows of the table, and the quantities that the checks take."""
        table = {new: piece.columns[name] for new, name in passed.items()}
        for model, reader in zip(models, readers, strict=True):
            inputs, _ = (piece.inputs, None) if reader is first_reader else reader.convert(piece.columns)
            columns, _ = model.answer(inputs)
            table |= {column_name(name, model): column for name, column in columns.items() if name not in LEFT_OUT}
        z = table[column_name("z_phot", pair[0])]
        magnitude, colour = controls(piece.inputs)
        difference = z - table[column_name("z_phot", pair[-1])]
        checked = {"difference": difference, "z": z, "magnitude": magnitude, "colour": colour}
        checked |= {f"column {name}": numbers(piece.columns, name) for name in (*position, *tested)}
        return table, {name: values.astype(np.float32) for name, values in checked.items()}

    reservoir = Reservoir(SKY_ROWS)
    counts = {model.method: np.zeros((2, len(cells) - 1), int) for model in clustered}
    meta = {"CUBANZ": models[0].provenance()["CUBANZ"]}
    meta |= {f"MODEL{at}": f"{model.method} {model.hash}" for at, model in enumerate(models, 1)}
    fields = {new: source.fields[name] for new, name in passed.items()} | results
    with table_writer(path, fields, meta) as write:
        for table, checked in stream.map(work, "The catalogue", threads):
            write(table)
            reservoir.add(checked)
            for model in clustered:
                z = table[column_name("z_phot", model)]
                matched = table[column_name("n_clusters", model)] > 0
                counts[model.method] += [np.histogram(z[kind], cells)[0] for kind in (matched, ~matched)]
    if len(pair) < 2:
        return (
            "These checks need two methods, best a trained one and a template one. "
            f"See {option('methods')} and {option('filters')}."
        )
    sample = reservoir.sample()
    coordinates = [sample[f"column {name}"] for name in position]
    return SkySection(
        label=" − ".join(method_label(model.method) for model in pair),
        check=SkyCheck(sample["difference"], sample["z"], [sample["magnitude"], sample["colour"]], *coordinates),
        trends={name: sample[f"column {name}"] for name in tested},
        extinction=next(iter(extinction), None),
        counts=counts,
    )
