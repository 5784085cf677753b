"""An informer and an estimator for RAIL pipelines."""

from typing import Any

import numpy as np
import qp
from ceci.config import StageParameter as Param
from rail.core.common_params import SharedParams
from rail.estimation.estimator import CatEstimator
from rail.estimation.informer import CatInformer

from ..errors import CubanzError
from ..methods.estimator import create, load
from ..pdfs.base import Pdfs
from ..pdfs.grids import Grids
from ..pdfs.mixtures import Mixtures

# ceci ends each stage's docstring with a Parameters section, which it makes from the stage's `config_options`.
SHARED = {
    "bands": Param(list, [], msg="Magnitude columns, in order of wavelength. By default they are found by name."),
    "err_bands": Param(list, [], msg="Their error columns."),
    "column_options": Param(dict, {}, msg="Other column options of cubanz, such as unit."),
    "threads": Param(int, 1, msg="Threads for each process."),
}


def _options(config: Any) -> dict[str, Any]:
    return {"values": config.bands, "errors": config.err_bands, "threads": config.threads} | dict(config.column_options)


class CuBANzInformer(CatInformer):
    """Trains any redshift method of cubanz. `inform` returns a handle to the model.

    A magnitude of NaN is an unobserved band. A row whose redshift is NaN is not learnt from.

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
        redshift_col=SharedParams.copy_param("redshift_col"),
        method=Param(str, "cubanz", msg="The method's name."),
        seed=Param(int, 0, msg="The random seed."),
        settings=Param(dict, {}, msg="The method's settings."),
    )

    def run(self) -> None:
        config = self.config
        table = self.get_data("input")
        table = table[config.hdf5_groupname] if config.hdf5_groupname else table
        self.model = create(config.method, config.seed, **config.settings)
        self.add_data("model", self.model.fit(table, redshift=config.redshift_col, **_options(config)))


class CuBANzEstimator(CatEstimator):
    """Gives a p(z) for each galaxy, with the result columns and `zmode` as ancillary data.

    `estimate` returns a handle to a qp ensemble. A magnitude of NaN is an unobserved band. A galaxy with too few bands
    has flag 1, a `z_phot` of NaN and a broad p(z).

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
        qp_representation=Param(str, "mixmod", msg="mixmod, or interp for the grid of zmin, zmax and nzbins."),
    )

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
        pdfs = self.model.predict_pdf(data, **_options(self.config))
        ensemble = self._ensemble(pdfs)
        columns = {name: pdfs.ancillary[name] for name in self.model.COLUMNS if pdfs.ancillary[name].dtype.kind != "U"}
        points = {"zmode": pdfs.mode(), "zmean": columns["z_mean"], "zmedian": pdfs.quantile(0.5)}
        ensemble.set_ancil(columns | {name: column[:, None] for name, column in points.items()})
        self._do_chunk_output(ensemble, start, end, first, data=data)
