"""Reads another code's redshifts: a table, or a qp file of p(z)."""

from typing import Any

import numpy as np

from ..errors import CubanzError, listed
from ..io.files import open_source
from ..io.rows import Rows
from ..io.source import Chunk, Source, chunk_rows, joined
from ..io.values import as_floats, as_text
from ..pdfs.qp_reading import read_qp
from .conventions import ESTIMATES, IDS, first_present


def _estimate_column(source: Source) -> list[str]:
    return first_present(tuple((name,) for name in ESTIMATES), source.names)


def read_others(catalog: Any, ids: Chunk, numbers: np.ndarray, rows: int) -> dict[str, Any]:
    """z_phot, and any z_mean, odds and pdfs, for the galaxies with these ids, or else these row numbers."""
    source = open_source(catalog, lambda table: bool(_estimate_column(table)))
    pdfs, own_ids = read_qp(source), first_present(IDS, source.names)
    names = {key: found[0] for key, found in (
        ("z_phot", _estimate_column(source)),
        ("z_mean", first_present((("z_mean",), ("zmean",)), source.names)),
        ("odds", first_present((("odds",),), source.names)),
    ) if found}  # fmt: skip
    if "z_phot" not in names and pdfs is None:
        raise CubanzError(
            f"{source.label} has no column of photometric redshifts. {source.seen()} Call it "
            f"one of {listed(ESTIMATES)}."
        )
    table = joined(list(Rows(source, list(names.values()), own_ids, None))) if names else {}
    found: dict[str, Any] = {key: as_floats(table[name], name, np.float64).ravel() for key, name in names.items()}
    if pdfs is not None:
        found = {"z_phot": pdfs.quantile(0.5)} | found | {"pdfs": pdfs}
    if len({len(column) for column in found.values()}) > 1:
        raise CubanzError(f"{source.label} must have one redshift in each row.")
    keys = [  # CSV output puts an apostrophe before an id that looks like a formula
        list(zip(*(np.strings.lstrip(as_text(c).astype(str), "'").tolist() for c in columns), strict=True))
        for columns in (ids.values(), [table[n] for n in own_ids if table])
    ]
    place = {key: at for at, key in enumerate(keys[1])}
    if keys[0] and place and len(place) == chunk_rows(table) and any(key in place for key in keys[0]):
        order = np.array([place.get(key, -1) for key in keys[0]])
    elif len(found["z_phot"]) == rows and not (keys[0] and place and keys[0] != [keys[1][n] for n in numbers]):
        order = numbers
    else:
        raise CubanzError(
            f"Cannot match {source.label} ({len(found['z_phot']):,} rows) to the test set "
            f"({rows:,}). Give it the same ids, "
            "or no ids and the same rows in the same order."
        )
    found = {key: column[order] for key, column in found.items()}
    lost = (order < 0) | ~((found["z_phot"] > -0.5) & (found["z_phot"] < 50))  # codes mark a failure with -1, -99 or 99
    if pdfs is not None:
        found["pdfs"].erase(lost)
    return {key: column if key == "pdfs" else np.where(lost, np.nan, column) for key, column in found.items()}
