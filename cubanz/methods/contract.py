"""What every method shares: settings, `fit`, `predict` and `save`."""

import copy
import hashlib
import inspect
import io
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Never, Protocol, Self, TypeVar

from .. import __version__
from .._util.atomic import PathName, whole_file
from .._util.names import name_list
from .._util.settings import SettingsT, parameters_section, parse_settings, setting_values
from .._util.threads import Pool
from ..catalog.options import ColumnOptions
from ..catalog.stream import Reader
from ..errors import CubanzError, option
from ..io.rows import PIECE_ROWS
from ..io.source import Chunk, Source
from ..pdfs.base import Pdfs
from ..results import Flag
from .display import Summary
from .extras import Extra, PredictOptions
from .prediction import Prediction
from .saving.modelfile import ModelFile, refusing_damage, to_bytes

if TYPE_CHECKING:
    from astropy.table import Table

    from ..coverage.zero_points import ZeroPoints


class Fitted(Protocol):
    """A frozen dataclass that holds all that a model has learnt."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def held_out(self) -> dict[str, float]: ...

    def about(self) -> dict[str, Any]:
        """Its entries for `info`."""


FittedT = TypeVar("FittedT", bound=Fitted)


@dataclass(frozen=True)
class Saved(Generic[FittedT]):
    """A fitted model, the version of cubanz that made it, and the bytes of its file."""

    fitted: FittedT
    version: str
    contents: bytes

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.contents).hexdigest()


@dataclass(frozen=True)
class FitArguments:
    """What `fit` was given. Anything that the method does not take is None or empty."""

    catalog: Any
    weights: Any
    options: ColumnOptions
    target: Any
    target_where: str | None
    filters: str | None
    label: str | None
    features: tuple[str, ...]
    spectra: Any = None
    radius: float | None = None


class Estimator(ABC, Generic[SettingsT, FittedT]):
    """A method with its settings, and after `fit` or `load`, a model."""

    method: ClassVar[str]
    SETTINGS: ClassVar[type[Any]]
    PRESET: ClassVar[dict[str, Any]] = {}  # settings whose defaults differ from those in SETTINGS
    FITTED: ClassVar[Any]  # the type of `fitted`
    TAKES: ClassVar[tuple[str, ...]]  # which of spectra, target, filters, label and features `fit` accepts
    COLUMNS: ClassVar[dict[str, str]]  # the description of each column that every model of the method gives
    FLAGS: ClassVar[Flag]  # those that the method can set

    settings: SettingsT
    _saved: Saved[FittedT] | None = None

    def __init__(self, /, seed: int = 0, **settings: Any) -> None:
        self.configure(seed, settings)

    def __init_subclass__(cls) -> None:
        """Puts the method's settings into its docstring, before any examples."""
        if "method" in vars(cls):
            summary, heading, examples = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExamples\n")
            cls.__doc__ = f"{summary}\n\n{parameters_section(cls.SETTINGS(**cls.PRESET))}{heading}{examples}"

    def configure(self, seed: int, settings: Mapping[str, Any]) -> None:
        """Becomes an untrained model with these settings, whose values may be text."""
        self.settings = parse_settings(self.SETTINGS, seed, settings, self.method, self.PRESET)
        self._saved = None

    @abstractmethod
    def _fit(self, given: FitArguments, pool: Pool) -> FittedT: ...

    @abstractmethod
    def evaluate(
        self, catalog: Any, *, weights: Any = None, threads: int | None = None, **columns: Any
    ) -> dict[str, float]:
        """The scores on a catalogue that holds the truth."""

    @abstractmethod
    def reader(self, catalog: Any, options: ColumnOptions) -> Reader[Any]:
        """What turns this catalogue's rows into the inputs of `answer`."""

    @abstractmethod
    def answer(self, inputs: Any) -> tuple[Chunk, Pdfs | None]:
        """The result columns, and any p(z), for what a reader gave. Safe in threads."""

    @abstractmethod
    def why_outside(self, inputs: Any) -> str:
        """A likely reason why most of these rows are outside the training set's coverage."""

    def extras(self, source: Source, wanted: PredictOptions) -> list[Extra]:
        """What gives the columns that these options add to `result_columns`, for this catalogue."""
        if given := wanted.given():
            raise CubanzError(f"{option(next(iter(given)))} does not apply to the method {self.method}. Leave it out.")
        return []

    def _check(self, fitted: FittedT) -> None:
        """Raises InconsistentModelError if a saved model is not one of this method."""

    @property
    def _trained(self) -> Saved[FittedT]:
        if self._saved is None:
            raise CubanzError("This model is not trained yet. Call fit first, or open a saved one with cubanz.load.")
        return self._saved

    @property
    def fitted(self) -> FittedT:
        """All that the model has learnt. Its fields may change between releases."""
        return self._trained.fitted

    @property
    def seed(self) -> int:
        """The random seed."""
        return self.settings.seed

    @property
    def result_columns(self) -> dict[str, str]:
        """The description of each column that this trained model gives."""
        return self.COLUMNS

    @property
    def piece_rows(self) -> int:
        """How many rows `answer` is given at once."""
        return PIECE_ROWS

    @property
    def zero_points(self) -> "ZeroPoints | None":
        """What finds a catalogue whose zero points differ from the training set's, if the model has it."""
        return None

    @property
    def hash(self) -> str:
        """The SHA-256 of the model's file."""
        return self._trained.hash

    @property
    def held_out(self) -> dict[str, float]:
        """The scores on rows that were held out of training. Empty if there were none."""
        return dict(self.fitted.held_out)

    def fit(
        self,
        catalog: Any,
        *arrays: Never,
        spectra: Any = None,
        radius: float | None = None,
        weights: Any = None,
        target: Any = None,
        target_where: str | None = None,
        filters: PathName | None = None,
        label: str | None = None,
        features: str | Sequence[str] = (),
        threads: int | None = None,
        **columns: Any,
    ) -> Self:
        """Trains the model.

        A flux or magnitude of NaN is an unobserved band. A row whose redshift or label is NaN is not learnt from.

        Parameters
        ----------
        catalog : path or table
            Photometry with any spectroscopic redshifts, or for `StarGalaxy`, features with a label.
        *arrays
            Refused. For ``fit(X, y)``, use `cubanz.integrations.sklearn.PhotoZRegressor`.
        spectra : path or table, optional
            Redshifts to match to the catalogue by position, or by id where either lacks positions.
        radius : float, default 1
            The farthest that a spectrum may lie from its galaxy, in arcseconds.
        weights : str or array, optional
            A column's name, or a weight for each row. NaN counts as 0.
        target : path or table, optional
            The catalogue to be measured. Intervals are calibrated for it. Not for `StarGalaxy`.
        target_where : str, optional
            Selects rows of the target, as in ``"mag_i < 24"``.
        filters : str or path, optional
            For template fits and the simulation: sets of filter curves such as ``"sdss"``, a folder of them, or
            EAZY's FILTER.RES, whose numbers the column option ``translate="zphot.translate"`` gives to the bands.
        label : str, optional
            For `StarGalaxy`: the column of true classes.
        features : str or list of str, optional
            Further inputs of the default method, such as sizes and shapes; ``*`` matches any text. For `StarGalaxy`:
            all its inputs, by default those that measure the object's image.
        threads : int, optional
            By default, one for each core. The model is the same at any count.
        **columns
            Column options, such as ``unit="uJy"`` or ``where="flags == 0"``.

        Returns
        -------
        Estimator
            The model itself, now trained.

        Raises
        ------
        CubanzError
            If the catalogue cannot be read or has too few usable rows, or the method does not take an argument.

        Examples
        --------
        >>> cubanz.create("annz", committee=1).fit(train[:500]).bands
        ('u', 'g', 'r', 'i', 'z')
        """
        if arrays:
            raise CubanzError(
                "fit takes one table with named columns, and its other arguments by keyword. For plain arrays of "
                "magnitudes and redshifts, as in fit(X, y), use cubanz.integrations.sklearn.PhotoZRegressor."
            )
        given = FitArguments(
            catalog=catalog,
            weights=weights,
            options=ColumnOptions.of(columns),
            target=target,
            target_where=target_where,
            filters=None if filters is None else str(filters),
            label=label,
            features=name_list(features),
            spectra=spectra,
            radius=radius,
        )
        optional = {"target": target, "filters": filters, "label": label, "features": given.features or None}
        for name, value in (optional | {"spectra": spectra}).items():
            if value is not None and name not in self.TAKES:
                raise CubanzError(f"{option(name)} does not apply to the method {self.method}. Leave it out.")
        if target_where and target is None:
            raise CubanzError(f"{option('target_where')} selects rows of the target, so it needs {option('target')}.")
        if radius is not None and spectra is None:
            raise CubanzError(f"{option('radius')} is for matching spectra, so it needs {option('spectra')}.")
        with Pool(threads) as pool:
            return self.adopt(self._fit(given, pool))

    def adopt(self, fitted: FittedT) -> Self:
        """Becomes the trained model that has learnt this."""
        head = {"version": __version__, "method": self.method, "seed": self.seed}
        parts = {field.name: getattr(fitted, field.name) for field in fields(fitted)}
        self._saved = Saved(fitted, __version__, to_bytes(head | {"settings": setting_values(self.settings)} | parts))
        return self

    def predict(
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
    ) -> "Table":
        """The result columns for each row of a catalogue, in order.

        A band that is NaN is unobserved, and sets flag 4. A row with too few bands is NaN, and has flag 1.

        Parameters
        ----------
        catalog : path or table
            The objects to measure.
        threads : int, optional
            By default, one for each core. The result is the same at any count.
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
        **columns
            Column options, such as ``unit="uJy"`` or ``where="flags == 0"``.

        Returns
        -------
        astropy.table.Table
            One row for each that was read.

        Examples
        --------
        >>> result = model.predict(test, keep="Z")
        >>> result.colnames[:5]
        ['RA', 'DEC', 'Z', 'z_phot', 'z_mean']
        """
        wanted = PredictOptions.of(
            peaks=peaks, at_redshift=at_redshift, rest_frame=rest_frame, model_fluxes=model_fluxes
        )
        return Prediction(self, catalog, keep, ColumnOptions.of(columns), wanted).table(threads)

    def info(self) -> dict[str, Any]:
        """What the model holds, as `cubanz info` shows it.

        Returns
        -------
        dict
            Its method, version, hash, settings, bands and held-out scores. A score that is unknown is NaN.

        Examples
        --------
        >>> model.info()["spectra"]
        8000
        """
        head = {"method": self.method, "version": self._trained.version, "hash": self.hash, "seed": self.seed}
        return head | {"settings": setting_values(self.settings)} | self.fitted.about()

    def provenance(self) -> dict[str, Any]:
        """The metadata of every output."""
        settings = json.dumps(vars(self.settings))
        return {"CUBANZ": __version__, "METHOD": self.method, "SETTINGS": settings, "MODELSHA": self.hash}

    def save(self, path: PathName) -> None:
        """Writes the model's file, whole or not at all. A loaded model is written as it was read.

        Parameters
        ----------
        path : str or path
            The file to write, by custom with the ending ``.cubanz``.

        Examples
        --------
        >>> model.save("my.cubanz")
        >>> cubanz.load("my.cubanz").hash == model.hash
        True
        """
        with whole_file(path) as draft:
            draft.write_bytes(self._trained.contents)

    @classmethod
    def read(cls, file: ModelFile) -> Self:
        """The model in an open file of this method."""
        model = cls(file.part("seed", int), **file.part("settings", dict))
        fitted = file.record(cls.FITTED)
        model._check(fitted)
        model._saved = Saved(fitted, file.part("version", str), file.contents())
        return model

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A model travels to other processes as its file's bytes."""
        if self._saved is None:
            return partial(type(self), **vars(self.settings)), ()
        return _from_bytes, (type(self), self._saved.contents)

    def _summary(self) -> Summary:
        return Summary.of(
            name=type(self).__name__,
            settings=self.settings,
            defaults=self.SETTINGS(**self.PRESET),
            about=self.fitted.about() if self._saved else {},
            held_out=self.held_out if self._saved else {},
        )

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


@lru_cache(maxsize=4)
def _cached(kind: type[Estimator[Any, Any]], contents: bytes) -> Estimator[Any, Any]:
    with refusing_damage("The model"):
        return kind.read(ModelFile(io.BytesIO(contents), "The model"))


def _from_bytes(kind: type[Estimator[Any, Any]], contents: bytes) -> Estimator[Any, Any]:
    """Saved pickles name this function. A worker that is sent one model many times reads it once."""
    return copy.copy(_cached(kind, contents))
