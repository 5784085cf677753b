"""How a catalogue would be read."""

from typing import Any

import numpy as np

from .._util.messages import progress
from ..io.rows import Rows
from ..io.source import chunk_rows
from ..io.values import as_floats
from .conventions import IDS, POSITIONS, first_present, has_redshift
from .layout import find_redshift
from .opening import open_catalog
from .options import ColumnOptions
from .reader import VALUE_KINDS, PhotometryReader


def describe_catalog(catalog: Any, **columns: Any) -> dict[str, Any]:
    """The columns that would be taken, and how many special values they hold."""
    options = ColumnOptions.of(columns)
    source = open_catalog(catalog, options)
    reader = PhotometryReader(source, options)
    layout, redshift = reader.layout, find_redshift(source, reader.layout)
    rows = Rows(source, [*reader.columns, *filter(None, [redshift])], reader.exact, options.where)
    counts, spectra = np.zeros((len(reader.bands), len(VALUE_KINDS)), int), 0
    with progress("Reading", source.rows) as advance:
        for piece in rows:
            counts += reader.convert(piece)[1]
            spectra += int(has_redshift(as_floats(piece[redshift], redshift, np.float64)).sum()) if redshift else 0
            advance(chunk_rows(piece))
    empty = [band for band, met in zip(reader.bands, counts, strict=True) if 0 < rows.selected == met[:-1].sum()]
    bands = {band: found for band, found in layout.columns.items() if band not in empty}

    def element(name: str | None, index: int | None) -> str | None:
        return name if name is None or index is None else f"{name}[{index}]"

    return {
        "rows": rows.selected,
        "survey": layout.survey or None,
        "family": layout.family or None,
        "extinction": layout.extinction or None,
        "bands": list(bands),
        "values": [element(band.member.value, band.member.index) for band in bands.values()],
        "errors": [element(band.member.error, band.member.index) for band in bands.values() if band.member.error],
        "unit": list(dict.fromkeys(band.unit.name for band in bands.values())),
        "dereddened_with": list(dict.fromkeys(band.dust for band in bands.values() if band.dust)),
        "empty_bands": empty,
        "redshift": redshift,
        "rows_with_redshift": spectra,
        "id": first_present(IDS, source.names),
        "position": first_present(POSITIONS, source.names),
        "special_values": {
            kind: {band: int(count) for band, count in zip(reader.bands, column, strict=True) if count}
            for kind, column in zip(VALUE_KINDS, counts.T, strict=True)
        },
    }
