"""The default method."""

from typing import ClassVar

from .._util.model_checks import require
from .._util.settings import constructor
from .._util.threads import Pool
from ..catalog.samples.sample import Sample
from ..coverage.target import read_target
from ..learning.clusters import CLUSTER_COLUMNS
from ..learning.mixture_network import NetworkSettings, NetworkState
from ..results import DESCRIPTIONS, Flag
from .contract import FitArguments
from .fitted import RedshiftModel
from .redshift import RedshiftEstimator
from .training import training_sample


class CuBANz(RedshiftEstimator[NetworkSettings, NetworkState]):
    """The default method: a committee of mixture-density networks, distilled into one.

    It needs no settings. Where spectra are few, bright or absent, it also learns from simulated galaxies.
    A band that is NaN is unobserved, and widens p(z).

    Examples
    --------
    >>> trained = cubanz.CuBANz(committee=2).fit(train[:1000])
    >>> trained
    CuBANz(committee=2)
      bands: u, g, r, i, z
      held out: rows ..., nmad 0.0..., outliers ..., cde_loss -..., coverage68 0...
    """

    method = "cubanz"
    SETTINGS = NetworkSettings
    FITTED = RedshiftModel[NetworkState]
    TAKES = ("spectra", "target", "filters", "features")
    FLAGS = RedshiftEstimator.FLAGS | Flag.UNKNOWN | Flag.POINT_SOURCE
    COLUMNS: ClassVar = DESCRIPTIONS | CLUSTER_COLUMNS

    __init__ = constructor(NetworkSettings)

    def _sample(self, given: FitArguments) -> Sample:
        return training_sample(given, self.settings.use_errors)

    def _fit(self, given: FitArguments, pool: Pool) -> RedshiftModel[NetworkState]:
        from .simulated import Simulator  # prediction needs none of its imports

        sample = self._sample(given)
        target = read_target(given.target, given.target_where, sample)
        return Simulator(sample, target, given.filters, self.settings, pool).fit()

    def _check(self, fitted: RedshiftModel[NetworkState]) -> None:
        require(fitted.bands, "it lacks its bands")
