"""What the redshift methods add to the contract: p(z), n(z) and scores against spectra."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from .._util.atomic import PathName
from .._util.messages import warn
from .._util.model_checks import require
from .._util.settings import SettingsT
from .._util.threads import Pool
from ..assess.metrics import Scores
from ..catalog.opening import open_catalog
from ..catalog.options import ColumnOptions
from ..catalog.reader import PhotometryReader
from ..catalog.samples.sample import read_sample
from ..coverage.target import quantity_names, read_target
from ..coverage.zero_points import ZeroPoints
from ..errors import CubanzError, option
from ..io.source import Chunk, Source
from ..learning.data import PhotometrySettings, TrainingData
from ..pdfs.base import Pdfs
from ..photometry import Photometry
from ..results import DESCRIPTIONS, Flag
from .contract import Estimator, FitArguments
from .extras import Extra, PredictOptions, redshift_extras
from .fitted import RedshiftModel, StateT
from .prediction import Prediction
from .training import fit_to_spectra, training_sample

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

FEW_SPECTRA = 200  # with fewer, under 40 are held out
PhotometrySettingsT = TypeVar("PhotometrySettingsT", bound=PhotometrySettings)


class RedshiftEstimator(Estimator[SettingsT, RedshiftModel[StateT]]):
    """A method that gives redshifts from photometry."""

    TAKES: ClassVar[tuple[str, ...]] = (
        "spectra",
        "target",
    )
    COLUMNS = DESCRIPTIONS
    FLAGS = Flag.NO_ESTIMATE | Flag.OUTSIDE_COVERAGE | Flag.UNOBSERVED | Flag.UNDETECTED

    @property
    def bands(self) -> tuple[str, ...]:
        """The names of the model's bands, in order of wavelength."""
        return self.fitted.origin.bands

    @property
    def result_columns(self) -> dict[str, str]:
        return self.COLUMNS | self.fitted.further_columns

    @property
    def zero_points(self) -> ZeroPoints | None:
        return self.fitted.zero_points

    def reader(self, catalog: Any, options: ColumnOptions) -> PhotometryReader:
        origin = self.fitted.origin
        return PhotometryReader(open_catalog(catalog, options, origin), options, origin)

    def answer(self, inputs: Photometry) -> tuple[Chunk, Pdfs]:
        return self.fitted.answer(inputs)

    def extras(self, source: Source, wanted: PredictOptions) -> list[Extra]:
        return redshift_extras(self.fitted, source, wanted)

    def why_outside(self, inputs: Photometry) -> str:
        return self.fitted.why_outside(inputs)

    def predict_pdf(
        self,
        catalog: Any,
        *,
        threads: int | None = None,
        keep: str | Sequence[str] = (),
        peaks: bool = False,
        at_redshift: str | None = None,
        rest_frame: str | Sequence[str] = (),
        model_fluxes: bool = False,
        **columns: Any,
    ) -> Pdfs:
        """The p(z) of each row of a catalogue, in order.

        A band that is NaN is unobserved. A row with too few bands has a p(z) of NaN.

        Parameters
        ----------
        catalog : path or table
            The galaxies to measure.
        threads : int, optional
            By default, one for each core.
        keep : str or list of str, optional
            Columns to pass through to `ancillary`.
        peaks : bool, default False
            Whether to add the two highest peaks of p(z): `z_mode`, `z_second` and its probability `p_second`.
        at_redshift : str, optional
            A column of redshifts at which to fit spectra, in place of `z_phot`. It adds `z_fit` and `chi2_fit`.
        rest_frame : str or list of str, optional
            Bands such as ``"U,V,J"``. Each adds a column of absolute AB magnitudes, such as `rest_U`.
        model_fluxes : bool, default False
            Whether to add the best fit's flux in each band, in nJy.
        **columns
            Column options, such as ``unit="uJy"``.

        Returns
        -------
        Pdfs
            With the columns of `predict` in its `ancillary`.

        Examples
        --------
        >>> model.predict_pdf(test).quantile([0.05, 0.95]).shape
        (2000, 2)
        """
        wanted = PredictOptions.of(
            peaks=peaks, at_redshift=at_redshift, rest_frame=rest_frame, model_fluxes=model_fluxes
        )
        return Prediction(self, catalog, keep, ColumnOptions.of(columns), wanted).pdfs(threads)

    def evaluate(self, catalog: Any, *, weights: Any = None, threads: int | None = None, **columns: Any) -> Scores:
        """Scores the model on galaxies with spectra. It warns if they were in the training set.

        A row whose redshift is NaN is left out. One with no estimate counts as an outlier.

        Parameters
        ----------
        catalog : path or table
            Photometry with spectroscopic redshifts.
        weights : str or array, optional
            A column's name, or a weight for each row. NaN counts as 0.
        threads : int, optional
            By default, one for each core.
        **columns
            Column options, such as ``redshift="z_best"``.

        Returns
        -------
        dict
            The same scores as `cubanz.scores` gives.

        Examples
        --------
        >>> model.evaluate(test)["nmad"] < 0.025
        True
        """
        sample = read_sample(catalog, ColumnOptions.of(columns), self.fitted.origin, weights)
        rows = sample.usable("score against")
        spectra = sample.spectra_in(rows)
        self.fitted.check_overlap(spectra.photometry, sample.directions(rows))
        with Pool(threads) as pool:
            return self.fitted.scored(spectra, pool).scores(spectra.weights)

    def nz(
        self,
        catalog: Any,
        bins: int | Sequence[float],
        *,
        weights: str | None = None,
        reference: Any = None,
        z_max: float | None = None,
        z_cells: int = 100,
        qp: PathName | None = None,
        sacc: PathName | None = None,
        threads: int | None = None,
        **columns: Any,
    ) -> "Table":
        """The redshift distribution and mean redshift of each tomographic bin. It streams the catalogue.

        A galaxy with no estimate is in no bin. Where a bin is empty or has too few spectra, its figures are NaN.

        Parameters
        ----------
        catalog : path or table
            The survey's photometry.
        bins : int or list of float
            The edges of the bins in `z_phot`, or how many bins of equal weight to make, in one more pass.
        weights : str, optional
            A column of weights. NaN counts as 0.
        reference : path or table, optional
            Spectra that were not trained on, for a check galaxy by galaxy.
        z_max : float, optional
            Where the grid of n(z) ends. It starts at 0, and by default holds the bins and the training redshifts.
        z_cells : int, default 100
            How many cells the grid has.
        qp : str or path, optional
            An ``.hdf5`` file to write for qp, with the covariance of the means in its ancillary data.
        sacc : str or path, optional
            A ``.fits`` file to write for sacc, with that covariance as a prior on shifts. It needs sacc.
        threads : int, optional
            By default, one for each core.
        **columns
            Column options, such as ``where="mag_i < 24"``.

        Returns
        -------
        astropy.table.Table
            One row for each bin.

        Examples
        --------
        >>> table = model.nz(test, [0.02, 0.1, 0.3])
        >>> table["nz"].shape
        (2, 100)
        >>> model.nz(test, 3, qp="nz.hdf5")["mean_z_cov"].shape
        (3, 3)
        """
        from .binning.tomography import Grid, tomography  # it imports astropy's tables, which is slow

        options = ColumnOptions.of(columns)
        return tomography(
            self.fitted,
            self.reader(catalog, options),
            options,
            bins=bins,
            grid=Grid(z_max, z_cells),
            qp=qp,
            sacc=sacc,
            weights=weights,
            reference=reference,
            seed=self.seed,
            piece_rows=self.piece_rows,
            meta=self.provenance(),
            threads=threads,
        )

    def show(self, catalog: Any, ids: Any, *, output: PathName | None = None, **columns: Any) -> "list[Figure]":
        """Draws objects' photometry, best galaxy and star, residuals and p(z). It streams the catalogue.

        The galaxy's spectrum is fitted at the model's own `z_phot`. A band that is NaN is unobserved, and not drawn.

        Parameters
        ----------
        catalog : path or table
            Photometry, with any spectroscopic redshifts.
        ids : int, str or list
            Values of the id column. If there is none, row numbers from 0.
        output : str or path, optional
            A ``.pdf`` with a page for each id, or a ``.png``. With several ids, each PNG's name ends in its id.
        **columns
            Column options, such as ``unit="uJy"``.

        Returns
        -------
        list of matplotlib.figure.Figure
            One for each different id, in order.

        Raises
        ------
        CubanzError
            If an id is not in the catalogue, or the model does not know its filters.

        Examples
        --------
        >>> fitter = cubanz.create("deep-field", learn=False, simulate=False).fit(train[:100], filters="sdss")
        >>> len(fitter.show(test, [0, 7], output="two.pdf"))
        2
        """
        from ..assess.object_figure import object_figure  # matplotlib is slow to import
        from .showing import id_list, page_paths, save_pages, shown_objects

        ids = id_list(ids)
        paths = None if output is None else page_paths(output, ids)
        shown = shown_objects(self.fitted, self.reader(catalog, ColumnOptions.of(columns)), ids)
        pages = [object_figure(one) for one in shown]
        if paths:
            save_pages(pages, paths)
        return pages

    def target_figure(self) -> "Figure":
        """Draws where the target's galaxies lie in each magnitude and colour, and which the spectra do not cover.

        Returns
        -------
        matplotlib.figure.Figure
            One histogram for each magnitude and colour. An unobserved band is filled in from the others.

        Raises
        ------
        CubanzError
            If the model was trained with no target.

        Examples
        --------
        >>> aimed = cubanz.create("annz", committee=1).fit(train[:2000], target=test)
        >>> aimed.target_figure().savefig("coverage.png")
        """
        from ..assess.model_figures import coverage_figure

        if (target := self.fitted.target) is None:
            raise CubanzError(f"This model has no target to draw. Train it on spectra with {option('target')}.")
        return coverage_figure(quantity_names(self.bands), target.edges, target.counts)


class TrainedEstimator(RedshiftEstimator[PhotometrySettingsT, StateT]):
    """A method that learns from spectra alone."""

    @abstractmethod
    def _learn(self, data: TrainingData) -> StateT:
        """The model's state."""

    def _fit(self, given: FitArguments, pool: Pool) -> RedshiftModel[StateT]:
        sample = training_sample(given, self.settings.use_errors)
        target = read_target(given.target, given.target_where, sample)
        model = fit_to_spectra(sample, target, self._learn, self.seed, pool)
        if model.spectra < FEW_SPECTRA:
            warn("%d spectra are few to train on, so the held-out scores and the intervals are rough.", model.spectra)
        return model.with_typical_errors(sample, self.seed)

    def _check(self, fitted: RedshiftModel[StateT]) -> None:
        require(fitted.bands, "it lacks its bands")
