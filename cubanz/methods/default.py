"""The default method."""

from typing import ClassVar

from .._util.settings import constructor
from ..learning.clusters import CLUSTER_COLUMNS
from ..learning.data import TrainingData
from ..learning.mixture_network import NetworkSettings, NetworkState, fit_network
from ..results import DESCRIPTIONS
from .fitted import RedshiftModel
from .redshift import TrainedEstimator


class CuBANz(TrainedEstimator[NetworkSettings, NetworkState]):
    """The default method: a committee of mixture-density networks, distilled into one.

    It needs no settings. A band that is NaN is unobserved, and widens p(z).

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
    COLUMNS: ClassVar = DESCRIPTIONS | CLUSTER_COLUMNS

    __init__ = constructor(NetworkSettings)

    def _learn(self, data: TrainingData) -> NetworkState:
        return fit_network(data, self.settings)
