"""Writes the table of `nz` in the formats of qp and sacc."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
from astropy.table import Table

from ..._util.atomic import PathName, check_outputs, whole_file
from ..._util.messages import warn
from ...errors import CubanzError, listed, option
from ...pdfs.qp import QpLayout, check_pdf_name, pdf_writer

CURVES = ("z", "nz", "nz_spectra", "nz_spectra_err")  # the columns that have a value for each cell


def _sacc() -> ModuleType:
    try:
        import sacc
    except ImportError as error:
        raise CubanzError(f"{option('sacc')} needs sacc. Install it with: pip install 'cubanz[sacc]'") from error
    return sacc


def check_exports(qp: PathName | None, sacc: PathName | None, inputs: Iterable[PathName | None]) -> None:
    """Raises CubanzError unless these files can be written, and would replace none of the inputs."""
    check_outputs([qp, sacc], inputs)
    if qp is not None:
        check_pdf_name(qp)
    if sacc is not None:
        if Path(sacc).suffix.lower() not in (".fits", ".sacc"):
            raise CubanzError(f"The sacc file is FITS. End {sacc} with .fits or .sacc.")
        _sacc()


@dataclass
class _Histograms:
    """Densities between `edges`, with a row for each bin."""

    edges: np.ndarray
    densities: np.ndarray
    ancillary: dict[str, np.ndarray]

    def qp_layout(self) -> QpLayout:
        return QpLayout({"pdf_name": np.array([b"hist"]), "bins": self.edges[None]}, {"pdfs": self.densities})


def write_qp(table: Table, edges: np.ndarray, path: PathName) -> None:
    """An ensemble of each bin's n(z) between these edges. All but the table's curves are its ancillary data."""
    ancillary = {name: np.asarray(table[name]) for name in table.colnames if table[name].ndim == 1}
    # qp cannot index an ensemble whose ancillary data have two dimensions.
    ancillary |= {f"mean_z_cov_{at}": column for at, column in enumerate(np.asarray(table["mean_z_cov"]).T)}
    with pdf_writer(path, dict(table.meta)) as write:
        write(_Histograms(edges, np.asarray(table["nz"]), ancillary))


def write_sacc(table: Table, path: PathName) -> None:
    """A tracer `bin_0`, `bin_1`, ... for each bin that has weight, and a prior `mean_z` on their shifts."""
    sacc = _sacc()
    data = sacc.Sacc()
    data.metadata.update(table.meta)
    names = np.array([f"bin_{at}" for at in range(len(table))])
    filled = np.asarray(table["weight"]) > 0
    if not filled.any():
        raise CubanzError(f"Every bin is empty, so there is no n(z) for {path}. Check {option('bins')}.")
    for name, row in zip(names[filled].tolist(), table[filled], strict=True):
        data.add_tracer("NZ", name, row["z"], row["nz"], metadata={"ZLOW": row["z_low"], "ZHIGH": row["z_high"]})
    known = np.isfinite(np.asarray(table["mean_z_err"]))
    if known.any():
        cholesky = np.linalg.cholesky(np.asarray(table["mean_z_cov"])[np.ix_(known, known)])
        shifts = sacc.NZShiftUncertainty("mean_z", names[known].tolist(), np.zeros(known.sum()), cholesky)
        data.add_tracer_uncertainty_object(shifts)
    if not known.all():
        warn(
            "%s has no prior on the mean of %s: a bin needs galaxies and an error.",
            path,
            listed(names[~known].tolist()),
        )
    with whole_file(path) as draft:
        data.save_fits(str(draft), overwrite=True)
