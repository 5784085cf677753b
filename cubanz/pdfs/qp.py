"""Writes p(z) in the HDF5 layout of qp, a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from .._util.atomic import PathName, whole_file
from ..errors import CubanzError
from ..io.values import as_utf8
from ..io.writers import Hdf5Writer, Meta, append_datasets, closing_writers, without_masks


class QpLayout(NamedTuple):
    """The datasets in the `meta` and `data` groups of a qp file. Those of `data` have a row for each galaxy."""

    meta: dict[str, np.ndarray]
    data: dict[str, np.ndarray]


class QpWritable(Protocol):
    """What the writer needs of a batch of p(z)."""

    ancillary: dict[str, np.ndarray]

    def qp_layout(self) -> QpLayout: ...


def check_pdf_name(path: PathName) -> None:
    """Raises CubanzError unless qp would take a file of this name for HDF5."""
    if Path(path).suffix.lower() not in (".hdf5", ".h5"):
        raise CubanzError(f"A p(z) file is HDF5, and qp goes by its name. End {path} with .hdf5.")


@contextmanager
def pdf_writer(path: PathName, meta: Meta) -> Iterator[Callable[[QpWritable], None]]:
    """Yields a function that appends each batch of p(z) to the file. `meta` becomes the file's attributes."""
    check_pdf_name(path)

    def write(pdfs: QpWritable) -> None:
        layout = pdfs.qp_layout()
        if "meta" not in file:
            versioned = layout.meta | {"pdf_version": np.array([0])}
            file.update({f"meta/{name}": value for name, value in versioned.items()})
        append_datasets(file.require_group("data"), layout.data)
        if pdfs.ancillary:
            columns = {name: as_utf8(column) for name, column in pdfs.ancillary.items()}
            append_datasets(file.require_group("ancil"), without_masks(columns))

    with whole_file(path) as draft:
        writer = Hdf5Writer(draft, first={}, fields={}, meta=meta)
        file = writer.file
        with closing_writers([writer]):
            yield write
