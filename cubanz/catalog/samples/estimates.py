"""Reads another code's redshifts: a table, or a qp file of p(z)."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._util.identifiers import IDS, first_present
from ...errors import CubanzError, listed
from ...io.files import open_source
from ...io.rows import Rows
from ...io.source import Chunk, Source, chunk_rows, joined
from ...io.values import as_floats, as_text
from ...pdfs.qp_reading import read_qp
from ..conventions import ESTIMATES


def _estimate_column(source: Source) -> list[str]:
    return first_present(tuple((name,) for name in ESTIMATES), source.names)


def _id_keys(columns: Iterable[np.ndarray]) -> list[tuple[str, ...]]:
    """Each row's ids as text, without the apostrophe that CSV output puts before one that looks like a formula."""
    return list(zip(*(np.strings.lstrip(as_text(column).astype(str), "'").tolist() for column in columns), strict=True))


def read_others(catalog: object, ids: Chunk, numbers: np.ndarray, rows: int) -> dict[str, Any]:
    """Another code's z_phot, and any z_mean, odds and pdfs, for some galaxies of a test set of `rows` rows.

    Galaxies are matched by their `ids`, or else by their row `numbers`. One that has no match, or on which the code
    failed, is NaN.
    """
    source = open_source(catalog, lambda table: bool(_estimate_column(table)))
    pdfs = read_qp(source)
    own_ids = first_present(IDS, source.names)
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
    wanted = _id_keys(ids.values())
    offered = _id_keys(table[name] for name in own_ids if table)
    place = {key: at for at, key in enumerate(offered)}
    if wanted and place and len(place) == chunk_rows(table) and any(key in place for key in wanted):
        order = np.array([place.get(key, -1) for key in wanted])
    elif len(found["z_phot"]) == rows and not (wanted and place and wanted != [offered[n] for n in numbers]):
        order = numbers
    else:
        raise CubanzError(
            f"Cannot match {source.label} ({len(found['z_phot']):,} rows) to the test set "
            f"({rows:,}). Give it the same ids, "
            "or no ids and the same rows in the same order."
        )
    found = {key: column[order] for key, column in found.items()}
    # Codes mark a failure with -1, -99 or 99.
    no_estimate = (order < 0) | ~((found["z_phot"] > -0.5) & (found["z_phot"] < 50))
    if pdfs is not None:
        found["pdfs"].erase(no_estimate)
    return {key: column if key == "pdfs" else np.where(no_estimate, np.nan, column) for key, column in found.items()}
