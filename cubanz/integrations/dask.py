"""Models mapped over Dask DataFrames and LSDB catalogues."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._util.names import name_list
from ..catalog.options import ColumnOptions
from ..errors import CubanzError
from ..io.masks import MASK
from ..io.source import MemorySource
from ..methods.contract import Estimator
from ..methods.extras import PredictOptions
from ..methods.prediction import Prediction

ROW = "cubanz_row"


def _vector_widths(frame: Any, empty: Any) -> dict[str, int]:
    """The length of each vector column. Where its dtype does not say, partitions are read until one shows it."""
    widths = {}
    unknown = []
    for name, dtype in empty.dtypes.items():
        arrow = getattr(dtype, "pyarrow_dtype", None)
        if width := getattr(arrow, "list_size", 0):
            widths[name] = width
        elif dtype == np.dtype(object) or hasattr(arrow, "value_field"):
            unknown.append(name)
    for number in range(frame.npartitions):
        if not unknown:
            break
        partition = frame[unknown].partitions[number].compute()
        widths |= {name: field.width for name, field in MemorySource(partition).fields.items() if field.width}
        unknown = [name for name in unknown if partition[name].isna().all()]
    return widths


def _columns(partition: Any, widths: dict[str, int]) -> dict[str, Any]:
    """The partition's columns, in which a vector column has its width even if it holds no values."""
    blank = {name: width for name, width in widths.items() if name in partition and partition[name].isna().all()}
    return dict(partition.items()) | {
        name: np.full((len(partition), width), True if name.endswith(MASK) else np.nan) for name, width in blank.items()
    }


@dataclass(frozen=True)
class _PartitionTask:
    model: Estimator[Any, Any]
    keep: tuple[str, ...]
    options: ColumnOptions
    wanted: PredictOptions
    threads: int
    widths: dict[str, int]

    def __call__(self, partition: Any) -> Any:
        columns = _columns(partition, self.widths) | {ROW: np.arange(len(partition))}
        prediction = Prediction(self.model, columns, [*self.keep, ROW], self.options, self.wanted)
        passed = {new: name for new, name in prediction.passed.items() if name != ROW}
        prediction.passed = {ROW: ROW}  # the others are taken from the partition, with their own dtypes
        found = prediction.gather(self.threads)
        result = partition[list(passed.values())].iloc[found[ROW]].set_axis(list(passed), axis=1)
        for new, name in passed.items():
            if name + MASK in partition and name + MASK not in prediction.source.fields:
                result[new + MASK] = partition[name + MASK].iloc[found[ROW]].array
        return result.assign(**{name: found[name] for name in prediction.results})


def predict_partitions(
    model: Estimator[Any, Any],
    frame: Any,
    *,
    keep: str | Sequence[str] = (),
    peaks: bool = False,
    at_redshift: str | None = None,
    rest_frame: str | Sequence[str] = (),
    model_fluxes: bool = False,
    threads: int = 1,
    **columns: Any,
) -> Any:
    """Maps a model lazily over a Dask DataFrame or an LSDB catalogue, a partition at a time.

    A band that is NaN is unobserved, and sets flag 4. A row with too few bands is NaN, and has flag 1.

    Parameters
    ----------
    model : Estimator[Any, Any]
        A trained model.
    frame : dask.dataframe.DataFrame or lsdb.Catalog
        The objects to measure. Only the columns that are needed are read.
    keep : str or list of str, optional
        Columns to pass through, beside the ids and positions.
    peaks : bool, default False
        Whether to add the two highest peaks of p(z): `z_mode`, `z_second` and its probability `p_second`.
    at_redshift : str, optional
        A column of redshifts at which to fit spectra, in place of `z_phot`. It adds `z_fit` and `chi2_fit`.
    rest_frame : str or list of str, optional
        Bands such as ``"U,V,J"``. Each adds a column of absolute AB magnitudes, such as `rest_U`.
    model_fluxes : bool, default False
        Whether to add the best fit's flux in each band, in nJy.
    threads : int, default 1
        For each partition.
    **columns
        Column options, such as ``unit="uJy"`` or ``where="flags == 0"``.

    Returns
    -------
    dask.dataframe.DataFrame or lsdb.Catalog
        The columns of `predict`, with the index of `frame`.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> import pyarrow as pa
    >>> table = pa.table({name: test[name].tolist() for name in test.colnames})
    >>> frame = dd.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype), npartitions=2)
    >>> cubanz.predict_partitions(model, frame)["z_phot"].compute().shape
    (2000,)
    """
    if not hasattr(frame, "map_partitions"):
        raise CubanzError(
            f"Give a Dask DataFrame or an LSDB catalogue, not a {type(frame).__name__}; or use model.predict."
        )
    kept = name_list(keep)
    options = ColumnOptions.of(columns)
    wanted = PredictOptions.of(peaks=peaks, at_redshift=at_redshift, rest_frame=rest_frame, model_fluxes=model_fluxes)
    if (hats := getattr(frame, "hc_structure", None)) is not None:
        kept += (hats.catalog_info.ra_column, hats.catalog_info.dec_column)
    empty = frame.meta if hats is not None else frame._meta
    widths = _vector_widths(frame, empty)
    needed = Prediction(model, _columns(empty, widths), kept, options, wanted).stream.rows.names
    needed += [name + MASK for name in needed if name + MASK in empty and name + MASK not in needed]
    task = _PartitionTask(model=model, keep=kept, options=options, wanted=wanted, threads=threads, widths=widths)
    return frame[needed].map_partitions(task, meta=task(empty[needed]))
