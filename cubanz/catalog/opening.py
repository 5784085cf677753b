"""Opens the table of a file that holds the photometry."""

from ..errors import CubanzError
from ..io.files import open_source
from ..io.source import Source
from ..photometry import Origin
from .layout import find_layout
from .options import ColumnOptions


def open_catalog(catalog: object, options: ColumnOptions, origin: Origin | None = None) -> Source:
    """Of a file's several tables, the one with photometry."""

    def usable(source: Source) -> bool:
        try:
            source.label = source.part
            return len(find_layout(source, options, origin).columns) > 1
        except CubanzError:
            return False

    return open_source(catalog, usable)
