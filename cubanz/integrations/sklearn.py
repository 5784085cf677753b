"""The redshift methods as a scikit-learn regressor on plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.messages import warn
from .._util.names import name_list
from ..catalog.options import ColumnOptions
from ..catalog.samples.sample import read_sample
from ..errors import CubanzError
from ..methods.estimator import create
from ..methods.redshift import RedshiftEstimator
from ..methods.training import FEWEST_SPECTRA
from ..pdfs.base import Pdfs

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.metrics import r2_score
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "PhotoZRegressor needs scikit-learn 1.6 or later. Install it with: pip install 'cubanz[sklearn]'"
    ) from error

FEWEST_BANDS = 3  # that any method takes
MAGNITUDE_RANGE = (10, 32)  # in which the median of a band of any galaxy survey lies
SENTINEL = 90  # catalogues write 99 or -99 for no magnitude
CENTRE = 20  # the magnitude at which the mean of a column of other values is put, with one magnitude for each σ
MOST_SIGMAS = 15  # such a value is clipped here, so that it stays a valid magnitude
NAMED_SETTINGS = ("committee", "layers", "width", "gaussians", "simulate")


def _scaling(column: np.ndarray) -> tuple[float, float]:
    """NaN twice for a column of magnitudes. For any other, such as a scaler gives, its mean and standard deviation."""
    finite = column[np.isfinite(column)]
    measured = finite[np.abs(finite) < SENTINEL]
    if not finite.size or (measured.size and MAGNITUDE_RANGE[0] < np.median(measured) < MAGNITUDE_RANGE[1]):
        return np.nan, np.nan
    return finite.mean(), finite.std() or 1.0


class PhotoZRegressor(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor from AB magnitudes to redshifts.

    X has a row for each galaxy and a column for each band, in order of wavelength. NaN is unobserved, and 99 is
    undetected. A column whose median is not between 10 and 32, such as a scaler gives, is taken as a plain number.

    Parameters
    ----------
    method : str, default "cubanz"
        Any of the redshift methods.
    errors : bool, default False
        Whether the second half of the columns holds the errors of the magnitudes in the first.
    bands : str or list of str, optional
        The names of the bands, such as ``"u,g,r,i,z"``.
    filters : str or path, optional
        Their filter curves, such as ``"sdss"``, for template fits and the simulation. It needs `bands`.
    committee, layers, width, gaussians : int, optional
        The settings of these names. None is the method's default.
    simulate : bool, optional
        Whether the default method also learns from simulated galaxies. By default, it decides.
    settings : dict, optional
        Any other settings of the method.
    random_state : int, numpy.random.RandomState or None, default 0
        The seed.
    threads : int, optional
        By default, one for each core. The result is the same at any count.

    Attributes
    ----------
    model_ : Estimator or None
        The trained model. None if there were under 20 usable spectra and no `filters`; `fit` then warns.
    mean_redshift_ : float
        The weighted mean of y. It is every prediction if `model_` is None.

    Examples
    --------
    >>> magnitudes = 22.5 - 2.5 * np.log10(np.clip(train["MODELFLUX"], 0.01, None))
    >>> regressor = PhotoZRegressor(committee=1).fit(magnitudes[:1000], train["Z"][:1000])
    >>> regressor.predict(magnitudes[1000:1003]).shape
    (3,)
    """

    def __init__(
        self,
        method: str = "cubanz",
        *,
        errors: bool = False,
        bands: str | Sequence[str] | None = None,
        filters: str | None = None,
        committee: int | None = None,
        layers: int | None = None,
        width: int | None = None,
        gaussians: int | None = None,
        simulate: bool | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        threads: int | None = None,
    ) -> None:
        self.method = method
        self.errors = errors
        self.bands = bands
        self.filters = filters
        self.committee = committee
        self.layers = layers
        self.width = width
        self.gaussians = gaussians
        self.simulate = simulate
        self.settings = settings
        self.random_state = random_state
        self.threads = threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.positive_only = True
        return tags

    def _untrained(self) -> RedshiftEstimator[Any, Any]:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        named = {name: value for name in NAMED_SETTINGS if (value := getattr(self, name)) is not None}
        model = create(self.method, int(seed), **{**(self.settings or {}), **named})
        if not isinstance(model, RedshiftEstimator):
            raise CubanzError(f"The method {self.method} gives no redshifts. Choose another.")
        return model

    def _validated(self, X: ArrayLike, y: Any = "no_validation", *, reset: bool, **checks: Any) -> Any:
        """What scikit-learn's `validate_data` gives, with NaN where X is masked."""
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(float), np.nan)
        if isinstance(y, np.ma.MaskedArray):
            y = np.ma.filled(y.astype(float), np.nan)
        return validate_data(self, X, y, reset=reset, dtype=np.float64, ensure_all_finite=False, **checks)

    def _learn_columns(self, X: np.ndarray) -> None:
        """Records the band that each column of X gives, and how to scale those that are not magnitudes."""
        count, odd = divmod(X.shape[1], 2 if self.errors else 1)
        if odd:
            raise CubanzError(f"With errors=True, X holds N magnitudes and then N errors, not {X.shape[1]} columns.")
        names = name_list(self.bands)
        if names and (len(names) != count or count < FEWEST_BANDS):
            raise CubanzError(
                f"bands has {len(names)} names, and X has {count} bands. They must agree, and be {FEWEST_BANDS} or "
                "more. If X holds errors too, give errors=True."
            )
        if self.filters and not names:
            raise CubanzError('filters needs the names of the columns of X, as in bands="u,g,r,i,z".')
        # With under FEWEST_BANDS columns, one is repeated. That adds a colour of zero, and no information.
        names = names or tuple(str(number + 1) for number in range(max(count, FEWEST_BANDS)))
        self._columns = {name: min(number, count - 1) for number, name in enumerate(names)}
        self._means, self._sigmas = np.array([_scaling(column) for column in X.T[:count]]).T
        if (self.errors or self.filters) and np.isfinite(self._means).any():
            raise CubanzError(
                f"{'errors' if self.errors else 'filters'} needs AB magnitudes, but column "
                f"{np.isfinite(self._means).argmax()} of X holds other values. Take out any scaler: none is needed."
            )

    def _catalog(self, X: np.ndarray) -> dict[str, np.ndarray]:
        """X as named columns of magnitudes, and of any errors."""
        values, errors = np.split(X, [len(self._means)], axis=1)
        scaled = CENTRE + np.clip((values - self._means) / self._sigmas, -MOST_SIGMAS, MOST_SIGMAS)
        planes = {"mag": np.where(np.isnan(self._means) | np.isinf(values), values, scaled), "err": errors}
        return {
            f"{kind}_{band}": np.ascontiguousarray(plane[:, column])
            for kind, plane in planes.items()
            if plane.size
            for band, column in self._columns.items()
        }

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Trains the model.

        Parameters
        ----------
        X : array_like or DataFrame
            Of shape (galaxies, bands), or (galaxies, 2 × bands) with `errors`. NaN is unobserved.
        y : array_like
            The spectroscopic redshifts. NaN is an error, as in all of scikit-learn.
        sample_weight : array_like, optional
            A weight for each galaxy.

        Returns
        -------
        PhotoZRegressor
            Itself, now trained.
        """
        X, y = self._validated(X, y, reset=True, y_numeric=True)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        model = self._untrained()
        self._learn_columns(X)
        catalog = self._catalog(X) | {"redshift": y.astype(float)}
        columns: dict[str, Any] = {
            "bands": list(self._columns),
            "values": [name for name in catalog if name.startswith("mag_")],
            "errors": [name for name in catalog if name.startswith("err_")],
            "unit": "AB",
            "redshift": "redshift",
        }
        usable = read_sample(catalog, ColumnOptions.of(columns), weights=weights).trainable()
        self.mean_redshift_ = float(np.average(y, weights=weights))
        self.model_: RedshiftEstimator[Any, Any] | None = None
        if usable < FEWEST_SPECTRA and not self.filters:
            # scikit-learn requires that a regressor can be fitted to a handful of rows.
            warn(
                "Only %d of the %d rows are galaxies with usable photometry and redshifts, so every prediction will "
                "be the mean of y. Give %d or more, or give bands and filters.",
                usable,
                len(y),
                FEWEST_SPECTRA,
            )
            return self
        given = None if sample_weight is None else weights
        self.model_ = model.fit(catalog, weights=given, filters=self.filters, threads=self.threads, **columns)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Gives each galaxy's `z_phot`.

        Parameters
        ----------
        X : array_like or DataFrame
            With the columns that `fit` was given. NaN is unobserved.

        Returns
        -------
        ndarray
            One redshift for each row, or NaN if it has too few bands.
        """
        check_is_fitted(self, "model_")
        X = self._validated(X, reset=False)
        if self.model_ is None:
            return np.full(len(X), self.mean_redshift_)
        return np.array(self.model_.predict(self._catalog(X), threads=self.threads)["z_phot"], float)

    def predict_pdf(self, X: ArrayLike) -> Pdfs:
        """Gives each galaxy's p(z).

        Parameters
        ----------
        X : array_like or DataFrame
            With the columns that `fit` was given. NaN is unobserved.

        Returns
        -------
        Pdfs
            With the intervals and flags in its `ancillary`. A row with too few bands has a p(z) of NaN.
        """
        check_is_fitted(self, "model_")
        if self.model_ is None:
            raise CubanzError(f"There were too few spectra to learn p(z). Fit to {FEWEST_SPECTRA} or more.")
        return self.model_.predict_pdf(self._catalog(self._validated(X, reset=False)), threads=self.threads)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Gives R². A galaxy with no estimate counts as if it were given the training set's mean redshift.

        Parameters
        ----------
        X, y, sample_weight : array_like
            As for `fit`.

        Returns
        -------
        float
            1 is perfect, and 0 is no better than the mean.
        """
        return float(r2_score(y, np.nan_to_num(self.predict(X), nan=self.mean_redshift_), sample_weight=sample_weight))
