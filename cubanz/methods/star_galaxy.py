"""Star/galaxy separation, from any numeric columns."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from .._util.model_checks import require, require_array
from .._util.settings import About, Seeded, constructor
from .._util.threads import Pool, slices
from ..assess.metrics import Scores, class_scores
from ..catalog.options import ColumnOptions
from ..catalog.samples.labelled import FeatureReader, read_labelled
from ..errors import CubanzError, listed, option
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..learning.classifier import Classifier, LabelledRows
from ..learning.splitting import held_out_count, split
from ..results import Flag, flag_bits
from .contract import Estimator, FitArguments

FEWEST_OF_A_CLASS = 10


RANGE_MARGIN = 0.05  # of a feature's range in training; a value further beyond it is outside the coverage


@dataclass(frozen=True, kw_only=True)
class Settings(Seeded):
    committee: Annotated[int, About("Networks in the committee", 1, 32)] = 4
    layers: Annotated[int, About("Hidden layers in each network", 1, kernels.LAYER_LIMIT - 1)] = 2
    width: Annotated[int, About("Nodes in a layer", 1, kernels.WIDTH_LIMIT)] = 32
    galaxy: Annotated[str, About("The label of a galaxy, if it is not a usual one")] = ""


@dataclass(frozen=True, kw_only=True)
class StarGalaxyModel:
    """Each field is a part of the model's file."""

    label: str
    features: tuple[str, ...]
    ranges: np.ndarray  # the lowest and highest covered value of each feature
    objects: int
    classifier: Classifier
    held_out: dict[str, float]

    def __post_init__(self) -> None:
        require(len(self.features) == len(self.classifier.softening) > 0, "its features do not agree")
        require_array("the features' ranges", self.ranges, np.float32, 2, len(self.features))

    def about(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "features": list(self.features),
            "objects": self.objects,
            "held_out": dict(self.held_out),
        }


class StarGalaxy(Estimator[Settings, StarGalaxyModel]):
    """Gives each object the probability that it is a galaxy, from any numeric columns.

    A feature that is NaN is missing. An object that lacks over half of them has a probability of NaN.

    Examples
    --------
    >>> size = np.linspace(1, 3, 200)
    >>> objects = {"radius": size, "class": np.where(size > 1.5, "GALAXY", "STAR")}
    >>> separator = cubanz.StarGalaxy().fit(objects, label="class")
    >>> separator.predict({"radius": np.array([1.1, 2.5])})["p_galaxy"].round().tolist()
    [0.0, 1.0]
    """

    method = "star-galaxy"
    SETTINGS = Settings
    FITTED = StarGalaxyModel
    TAKES = ("label", "features")
    COLUMNS: ClassVar = {
        "p_galaxy": "Probability that the object is a galaxy",
        "p_galaxy_err": "Standard deviation of p_galaxy over the committee",
        "flags": "Bits: 1 no estimate, 2 outside coverage, 4 a feature missing",
    }
    FLAGS = Flag.NO_ESTIMATE | Flag.OUTSIDE_COVERAGE | Flag.UNOBSERVED

    __init__ = constructor(Settings)

    def _fit(self, given: FitArguments, pool: Pool) -> StarGalaxyModel:
        if not (label := given.label):
            raise CubanzError(f"star-galaxy needs {option('label')}, the column that gives each object's true class.")
        settings = self.settings
        rng = np.random.default_rng(self.seed)
        labelled = read_labelled(given.catalog, label, settings.galaxy, given.features, given.weights, given.options)
        objects = LabelledRows(labelled.planes, labelled.labels, labelled.weights)
        galaxies = int(objects.labels.sum())
        if min(galaxies, len(objects.labels) - galaxies) < FEWEST_OF_A_CLASS:
            raise CubanzError(
                f"Column {label} gives {galaxies:,} galaxies and {len(objects.labels) - galaxies:,} other objects. "
                f"Training needs {FEWEST_OF_A_CLASS} or more of each."
            )
        groups = labelled.groups()
        training, held_out = map(objects.take, split(groups, held_out_count(len(groups)), rng))
        hidden = (settings.width,) * settings.layers
        classifier = Classifier.fit(training, held_out, hidden, settings.committee, rng, pool)
        ends = np.array([np.fmin.reduce(objects.planes, axis=1), np.fmax.reduce(objects.planes, axis=1)])
        probability, _ = classifier.probabilities(held_out.planes)
        return StarGalaxyModel(
            label=label,
            features=labelled.features,
            ranges=np.nan_to_num(ends + np.array([[-RANGE_MARGIN], [RANGE_MARGIN]], np.float32) * (ends[1] - ends[0])),
            objects=len(groups),
            classifier=classifier,
            held_out=class_scores(held_out.labels, probability, held_out.weights),
        )

    def reader(self, catalog: Any, options: ColumnOptions) -> FeatureReader:
        return FeatureReader(catalog, self.fitted.features, options)

    def _beyond(self, planes: np.ndarray) -> np.ndarray:
        low, high = self.fitted.ranges[:, :, None]
        return (planes < low) | (planes > high)

    def answer(self, inputs: np.ndarray) -> tuple[Chunk, None]:
        missing = np.isnan(inputs)
        lost = 2 * missing.sum(axis=0, dtype=np.int16) > len(inputs)
        probability, error = np.where(lost, np.nan, self.fitted.classifier.probabilities(inputs))
        flags = flag_bits(lost, Flag.NO_ESTIMATE) | flag_bits(missing.any(axis=0), Flag.UNOBSERVED)
        flags |= flag_bits(self._beyond(inputs).any(axis=0) & ~lost, Flag.OUTSIDE_COVERAGE)
        return {"p_galaxy": probability, "p_galaxy_err": error, "flags": flags}, None

    def why_outside(self, inputs: np.ndarray) -> str:
        shares = self._beyond(inputs).mean(axis=1)
        names = np.array(self.fitted.features)[shares >= shares.max() / 2]
        return f"Their values of {listed(names)} are beyond its range. Check the units."

    def evaluate(self, catalog: Any, *, weights: Any = None, threads: int | None = None, **columns: Any) -> Scores:
        """Scores the model on objects of known class.

        A row with no label is left out. One with no estimate counts as a probability of one half.

        Parameters
        ----------
        catalog : path or table
            The features, with the label that the model was trained on.
        weights : str or array, optional
            A column's name, or a weight for each row. NaN counts as 0.
        threads : int, optional
            By default, one for each core.
        **columns
            Of the column options, only `where`.

        Returns
        -------
        dict
            The accuracy, the log loss and the Brier score.

        Examples
        --------
        >>> size = np.linspace(1, 3, 200)
        >>> objects = {"radius": size, "class": np.where(size > 1.5, "GALAXY", "STAR")}
        >>> cubanz.StarGalaxy().fit(objects, label="class").evaluate(objects)["accuracy"] > 0.9
        True
        """
        options = ColumnOptions.of(columns)
        labelled = read_labelled(
            catalog, self.fitted.label, self.settings.galaxy, self.fitted.features, weights, options
        )
        with Pool(threads) as pool:
            found = pool.map(
                lambda rows: self.answer(labelled.planes[:, rows])[0]["p_galaxy"], slices(len(labelled.labels), 8192)
            )
        return class_scores(labelled.labels, np.concatenate(found), labelled.weights)
