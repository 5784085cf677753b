"""How a catalogue would be read."""

from typing import Any

import numpy as np

from .._util.identifiers import IDS, POSITIONS, first_present
from ..io.values import as_floats
from ..photometry import Photometry
from .conventions import has_redshift
from .layout import find_redshift
from .opening import open_catalog
from .options import ColumnOptions
from .reader import VALUE_KINDS, PhotometryReader
from .stream import CatalogStream, Piece


def describe_catalog(catalog: object, **columns: Any) -> dict[str, Any]:
    """The columns that would be taken, and how many special values they hold."""
    options = ColumnOptions.of(columns)
    source = open_catalog(catalog, options)
    reader = PhotometryReader(source, options)
    layout = reader.layout
    redshift = find_redshift(source, layout)
    stream = CatalogStream(reader, options.where, columns=[redshift] if redshift else [])

    def count_spectra(piece: Piece[Photometry]) -> int:
        return int(has_redshift(as_floats(piece.columns[redshift], redshift, np.float64)).sum()) if redshift else 0

    spectra = sum(stream.map(count_spectra, "Reading", threads=1, notes=False))
    rows = stream.rows.selected
    counts = stream.special_values
    unobserved = np.delete(counts, VALUE_KINDS.index("undetected"), axis=1).sum(axis=1)
    empty = [band for band, count in zip(reader.bands, unobserved, strict=True) if 0 < rows == count]
    bands = {band: found for band, found in layout.columns.items() if band not in empty}

    def element(name: str | None, index: int | None) -> str | None:
        return name if name is None or index is None else f"{name}[{index}]"

    return {
        "rows": rows,
        "survey": layout.survey or None,
        "family": layout.family or None,
        "extinction": layout.extinction or None,
        "bands": list(bands),
        "values": [element(band.value, band.index) for band in bands.values()],
        "errors": [element(band.error, band.index) for band in bands.values() if band.error],
        "unit": list(dict.fromkeys(band.unit.name for band in bands.values())),
        "dereddened_with": list(dict.fromkeys(band.dust for band in bands.values() if band.dust)),
        "empty_bands": empty,
        "left_out": [{"columns": list(note.columns), "remedy": note.remedy} for note in layout.left_out],
        "assumed": list(layout.assumed),
        "redshift": redshift,
        "rows_with_redshift": spectra,
        "id": first_present(IDS, source.names),
        "position": first_present(POSITIONS, source.names),
        "special_values": {
            kind: {band: int(count) for band, count in zip(reader.bands, column, strict=True) if count}
            for kind, column in zip(VALUE_KINDS, counts.T, strict=True)
        },
    }
