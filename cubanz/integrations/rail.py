"""An informer and an estimator for RAIL pipelines."""

from collections.abc import Collection, Generator, Sequence
from typing import Any

import numpy as np
import qp
from ceci.config import StageParameter as Param
from rail.core import common_params
from rail.estimation.estimator import CatEstimator
from rail.estimation.informer import CatInformer
from rail.utils.catalog_utils import get_active_tag

from .._util.messages import warn
from ..errors import CubanzError, listed
from ..io.files import open_source
from ..io.source import Chunk, Source
from ..io.values import as_floats
from ..methods.estimator import create, load
from ..pdfs.base import Pdfs
from ..pdfs.grids import Grids
from ..pdfs.mixtures import Mixtures

UNDETECTED = 99.0  # the magnitude that cubanz reads as undetected, with its 1σ limit in place of the error
UNOBSERVED = -99.0
MARKER_TOLERANCE = 0.01  # in magnitudes, as in RAIL's own estimators

# An option whose value is SHARED_PARAMS takes its default when a stage is made, and so follows the catalogue tag.
# ceci ends each stage's docstring with a Parameters section, which it makes from the stage's `config_options`.
SHARED = {
    "bands": Param(list, [], msg="Magnitude columns, in order of wavelength. By default the tag's, or found by name."),
    "err_bands": Param(list, [], msg="Their error columns."),
    "mag_limits": Param(dict, {}, msg="The 1σ limit of each magnitude column, for undetected galaxies."),
    **dict.fromkeys(
        ["nondetect_val", "nonobserved_val", "hdf5_groupname", "redshift_col"], common_params.SHARED_PARAMS
    ),
    "column_options": Param(dict, {}, msg="Other column options of cubanz, such as unit."),
    "threads": Param(int, 1, msg="Threads for each process."),
}


def _marks_differently(config: Any) -> bool:
    """Whether the stage's markers or limits say anything that cubanz would not read from the table itself."""
    return bool(config.mag_limits) or (config.nondetect_val, config.nonobserved_val) != (UNDETECTED, UNOBSERVED)


def _take_shared_columns(config: Any) -> None:
    """Fills in the columns and limits that a stage was not given, from RAIL's catalogue tag or shared defaults."""
    tagged = get_active_tag() is not None or common_params.SHARED_PARAMS.bands != common_params.lsst_mag_cols
    if not config.bands and "values" not in config.column_options and (tagged or _marks_differently(config)):
        config.bands = list(common_params.SHARED_PARAMS.bands)
    errors = dict(zip(common_params.SHARED_PARAMS.bands, common_params.SHARED_PARAMS.err_bands, strict=False))
    if not config.err_bands and (tagged or _marks_differently(config)) and set(config.bands) <= set(errors):
        config.err_bands = [errors[band] for band in config.bands]
    if tagged and not config.mag_limits:
        config.mag_limits = dict(common_params.SHARED_PARAMS.mag_limits)


def _is_marker(values: np.ndarray, marker: float) -> np.ndarray:
    return np.isclose(values, marker, rtol=0, atol=MARKER_TOLERANCE, equal_nan=True)


class _Remarked(Source):
    """A table whose magnitudes have cubanz's markers in place of a stage's, and whose errors hold its limits."""

    def __init__(self, table: Any, config: Any) -> None:
        self._source = source = open_source(table)
        self._config = config
        self.label = source.label
        self.rows = source.rows
        self.fields = source.fields
        if not config.bands or (config.mag_limits and len(config.err_bands) != len(config.bands)):
            raise CubanzError("nondetect_val and mag_limits need their columns. Give bands, and err_bands for each.")
        # RAIL's markers are for magnitudes. A flux is used as measured.
        in_flux = "jy" in str(config.column_options.get("unit")).lower()
        bands = [band for band in config.bands if not in_flux and "flux" not in band.lower()]
        self._bands = {band: source.column(band, "bands") for band in bands}
        self._limits = {
            self._bands[band]: (source.column(error, "err_bands"), config.mag_limits[band])
            for band, error in zip(config.bands, config.err_bands, strict=False)
            if band in bands and band in config.mag_limits
        }
        if config.mag_limits and (lacking := [band for band in bands if band not in config.mag_limits]):
            warn("mag_limits has no limit for %s, whose undetected galaxies keep their own errors.", listed(lacking))

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        errors = [error for error, _ in self._limits.values()]
        for chunk in self._source.chunks(list(dict.fromkeys([*names, *self._bands.values(), *errors])), exact):
            for band in self._bands.values():
                values = as_floats(chunk[band], band, np.float64)
                undetected = _is_marker(values, self._config.nondetect_val)
                values = np.where(_is_marker(values, self._config.nonobserved_val), np.nan, values)
                chunk[band] = np.where(undetected, UNDETECTED, values)
                if band in self._limits:
                    error, limit = self._limits[band]
                    chunk[error] = np.where(undetected, limit, as_floats(chunk[error], error, np.float64))
            yield {name: chunk[name] for name in names}


def _catalog(table: Any, config: Any) -> Any:
    return _Remarked(table, config) if _marks_differently(config) else table


def _band_names(columns: Sequence[str]) -> list[str]:
    """The band that each column measures: as the catalogue tag calls it, or without the words that all share."""
    tag = get_active_tag()
    tagged = {column: band for band, column in tag.band_name_dict().items()} if tag else {}
    if set(columns) <= set(tagged):
        return [tagged[column] for column in columns]
    words = [column.split("_") for column in columns]
    names = ["_".join(word for word in own if not all(word in other for other in words)) for own in words]
    return names if all(names) and len(set(names)) == len(names) else list(columns)


def _options(config: Any, trained_on: Sequence[str] = ()) -> dict[str, Any]:
    """cubanz's keywords for a stage's options. `trained_on` has a model's bands, which may be named as columns are."""
    options = {"values": config.bands, "errors": config.err_bands, "threads": config.threads}
    if len(config.bands) > 1 and set(trained_on).isdisjoint(config.bands):
        options["bands"] = _band_names(config.bands)
    return options | dict(config.column_options)


class CuBANzInformer(CatInformer):
    """Trains any redshift method of cubanz. `inform` returns a handle to the model.

    A magnitude of NaN is an unobserved band, unless `nondetect_val` is NaN, as catalogue tags make it.
    A row whose redshift is NaN is not learnt from.

    Examples
    --------
    >>> from cubanz.integrations.rail import CuBANzInformer
    >>> from rail.core.data import TableHandle
    >>> stage = CuBANzInformer.make_stage(name="train", method="annz", redshift_col="Z", hdf5_groupname="")
    >>> handle = stage.inform(TableHandle("spectra", data=train[:500]))  # doctest: +ELLIPSIS
    20... Inserting handle into data store...
    >>> handle.data.bands
    ('u', 'g', 'r', 'i', 'z')
    """

    name = "CuBANzInformer"
    entrypoint_function = "inform"
    interactive_function = "cubanz_informer"
    config_options = CatInformer.config_options.copy()
    config_options.update(
        SHARED,
        filters=Param(str, "", msg="The bands' filter curves, as for `fit`."),
        method=Param(str, "cubanz", msg="The method's name."),
        seed=Param(int, 0, msg="The random seed."),
        settings=Param(dict, {}, msg="The method's settings."),
    )

    def __init__(self, args: Any, **options: Any) -> None:
        super().__init__(args, **options)
        _take_shared_columns(self.config)

    def run(self) -> None:
        config = self.config
        table = self.get_data("input")
        table = table[config.hdf5_groupname] if config.hdf5_groupname else table
        self.model = create(config.method, config.seed, **config.settings)
        options = {"redshift": config.redshift_col, "filters": config.filters or None} | _options(config)
        self.add_data("model", self.model.fit(_catalog(table, config), **options))


class CuBANzEstimator(CatEstimator):
    """Gives a p(z) for each galaxy, with the result columns and `zmode` as ancillary data.

    `estimate` returns a handle to a qp ensemble. Magnitudes are read as the informer reads them. A galaxy with too few
    bands has flag 1, a `z_phot` of NaN and a broad p(z).

    Examples
    --------
    >>> from cubanz.integrations.rail import CuBANzEstimator
    >>> from rail.core.data import TableHandle
    >>> model.save("my.cubanz")
    >>> stage = CuBANzEstimator.make_stage(name="measure", model="my.cubanz", hdf5_groupname="")
    >>> galaxies = {name: np.array(test[name]) for name in test.colnames}
    >>> handle = stage.estimate(TableHandle("galaxies", data=galaxies))  # doctest: +ELLIPSIS
    20... Inserting handle into data store...
    >>> int(handle.data.npdf)
    2000
    """

    name = "CuBANzEstimator"
    entrypoint_function = "estimate"
    interactive_function = "cubanz_estimator"
    config_options = CatEstimator.config_options.copy()
    config_options.update(
        SHARED,
        **dict.fromkeys(["zmin", "zmax", "nzbins", "chunk_size", "calc_summary_stats"], common_params.SHARED_PARAMS),
        qp_representation=Param(str, "mixmod", msg="mixmod, or interp for the grid of zmin, zmax and nzbins."),
    )

    def __init__(self, args: Any, **options: Any) -> None:
        super().__init__(args, **options)
        _take_shared_columns(self.config)

    def open_model(self, tag: str = "model", **options: Any) -> Any:
        """Also opens a file that `cubanz train` wrote."""
        if str(options.get(tag)).endswith(".cubanz"):
            options[tag] = load(options[tag])
        return super().open_model(tag, **options)

    def _ensemble(self, pdfs: Pdfs) -> Any:
        """The p(z) as a qp ensemble, in which a galaxy with no estimate has a broad one, as in a p(z) file."""
        config = self.config
        if config.qp_representation not in ("mixmod", "interp"):
            raise CubanzError(f"qp_representation must be mixmod or interp, not {config.qp_representation}.")
        # RAIL's summary statistics ask qp for moments, which it cannot give for a mixture.
        if isinstance(pdfs, Mixtures) and config.qp_representation == "mixmod" and not config.calc_summary_stats:
            _, data = pdfs.qp_layout()
            return qp.Ensemble(qp.mixmod, data={name: values.astype(float) for name, values in data.items()})
        grid = np.linspace(config.zmin, config.zmax, config.nzbins)
        _, data = Grids.of(grid, pdfs.pdf(grid)).qp_layout()
        return qp.Ensemble(qp.interp, data={"xvals": grid, "yvals": data["yvals"].astype(float)})

    def _process_chunk(self, start: int, end: int, data: Any, first: bool) -> None:
        pdfs = self.model.predict_pdf(_catalog(data, self.config), **_options(self.config, self.model.bands))
        ensemble = self._ensemble(pdfs)
        columns = {
            name: pdfs.ancillary[name] for name in self.model.result_columns if pdfs.ancillary[name].dtype.kind != "U"
        }
        points = {"zmode": pdfs.mode(), "zmean": columns["z_mean"], "zmedian": pdfs.quantile(0.5)}
        ensemble.set_ancil(columns | {name: column[:, None] for name, column in points.items()})
        self._do_chunk_output(ensemble, start, end, first, data=data)
