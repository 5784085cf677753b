"""Reads p(z) from the HDF5 files of qp."""

import numpy as np

from ..errors import CubanzError
from ..io.files import reading
from ..io.source import Source
from .base import Pdfs
from .grids import Grids
from .mixtures import Mixtures


def read_qp(source: Source) -> Pdfs | None:
    """All the p(z) in the source's file, or None if it is not a qp file."""
    import h5py

    if source.path is None or not h5py.is_hdf5(source.path):
        return None
    with reading(source.label), h5py.File(source.path) as file:
        if "meta/pdf_name" not in file:
            return None
        if (form := file["meta/pdf_name"][0]) == b"mixmod":
            return Mixtures(np.array([file["data"][name][:].T for name in ("weights", "means", "stds")]))
        if form == b"interp" and len(z := file["meta/xvals"][:].ravel()) > 1:
            return Grids.of(z, file["data/yvals"][:].reshape(-1, len(z)))
    raise CubanzError(f"{source.label} holds p(z) in a form other than mixmod or interp. Convert it with qp.")
