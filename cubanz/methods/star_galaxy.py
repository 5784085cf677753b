"""Star/galaxy separation, from any numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._util.model_checks import require, require_array
from .._util.names import name_list
from .._util.settings import setting
from .._util.threads import Pool, slices
from ..assess.metrics import Scores, class_scores
from ..catalog.labelled import FeatureReader, read_labelled
from ..catalog.options import ColumnOptions
from ..errors import CubanzError, listed
from ..io.source import Chunk
from ..kernels.loader import kernels
from ..learning.classifier import Classifier, Examples
from ..learning.splitting import held_out_count, split
from ..results import Flag, flag_bits
from .estimator import Estimator

FEWEST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Settings:
    """docs/methods.md describes these."""

    committee: int = setting(4, 1, 32)
    layers: int = setting(2, 1, kernels.LAYER_LIMIT - 1)
    width: int = setting(32, 1, kernels.WIDTH_LIMIT)
    galaxy: str = ""


class StarGalaxy(Estimator):
    """`StarGalaxy().fit(catalog, label="class")` gives each object the probability that it is a galaxy."""

    method = "star-galaxy"
    Settings = Settings
    PARTS: ClassVar = {
        "label": str,
        "features": tuple[str, ...],
        "ranges": np.ndarray,
        "objects": int,
        "classifier": Classifier,
        "held_out": dict[str, float],
    }
    COLUMNS: ClassVar = {
        "p_galaxy": "Probability that the object is a galaxy",
        "p_galaxy_err": "Standard deviation of p_galaxy over the committee",
        "flags": "Bits: 1 no estimate, 2 outside coverage, 4 a feature missing",
    }
    FLAGS = Flag.NO_ESTIMATE | Flag.OUTSIDE_COVERAGE | Flag.UNOBSERVED

    def fit(
        self,
        catalog: Any,
        *,
        label: str | None = None,
        features: str | Sequence[str] = (),
        weights: Any = None,
        threads: int | None = None,
        **columns: Any,
    ) -> Self:
        """`label` names the true class. `features` defaults to the columns that measure the object's image."""
        if not label:
            raise CubanzError("star-galaxy needs --label, the column that gives each object's true class.")
        settings, rng = self.settings, np.random.default_rng(self.seed)
        labelled = read_labelled(
            catalog, label, settings.galaxy, name_list(features), weights, ColumnOptions.of(columns)
        )
        objects = Examples(labelled.planes, labelled.labels, labelled.weights)
        galaxies = int(objects.labels.sum())
        if min(galaxies, len(objects.labels) - galaxies) < FEWEST_OF_A_CLASS:
            raise CubanzError(
                f"Column {label} gives {galaxies:,} galaxies and {len(objects.labels) - galaxies:,} other objects. "
                f"Training needs {FEWEST_OF_A_CLASS} or more of each."
            )
        groups = labelled.groups()
        training, held_out = map(objects.take, split(groups, held_out_count(len(groups)), rng))
        with Pool(threads) as pool:
            classifier = Classifier.fit(
                training, held_out, (settings.width,) * settings.layers, settings.committee, rng, pool
            )
        ends = np.array([np.fmin.reduce(objects.planes, axis=1), np.fmax.reduce(objects.planes, axis=1)])
        ranges = np.nan_to_num(ends + np.array([[-0.05], [0.05]], np.float32) * (ends[1] - ends[0]))
        scores = class_scores(held_out.labels, classifier.probabilities(held_out.planes)[0], held_out.weights)
        parts = {"label": label, "features": labelled.features, "ranges": ranges, "objects": len(groups)}
        return self._adopt(parts | {"classifier": classifier, "held_out": scores})

    def _check(self, parts: dict[str, Any]) -> None:
        require(len(parts["features"]) == len(parts["classifier"].softening) > 0, "its features do not agree")
        require_array("the features' ranges", parts["ranges"], np.float32, 2, len(parts["features"]))

    def _about(self) -> dict[str, Any]:
        parts = self.learnt.parts
        return {
            "label": parts["label"],
            "features": list(parts["features"]),
            "objects": parts["objects"],
            "held_out": self.held_out,
        }

    def reader(self, catalog: Any, options: ColumnOptions) -> FeatureReader:
        return FeatureReader(catalog, self.learnt.parts["features"], options)

    def _beyond(self, planes: np.ndarray) -> np.ndarray:
        low, high = self.learnt.parts["ranges"][:, :, None]
        return (planes < low) | (planes > high)

    def answer(self, inputs: np.ndarray) -> tuple[Chunk, None]:
        missing = np.isnan(inputs)
        lost = 2 * missing.sum(axis=0, dtype=np.int16) > len(inputs)
        probability, error = np.where(lost, np.nan, self.learnt.parts["classifier"].probabilities(inputs))
        flags = flag_bits(lost, Flag.NO_ESTIMATE) | flag_bits(missing.any(axis=0), Flag.UNOBSERVED)
        flags |= flag_bits(self._beyond(inputs).any(axis=0) & ~lost, Flag.OUTSIDE_COVERAGE)
        return {"p_galaxy": probability, "p_galaxy_err": error, "flags": flags}, None

    def why_outside(self, inputs: np.ndarray) -> str:
        shares = self._beyond(inputs).mean(axis=1)
        names = np.array(self.learnt.parts["features"])[shares >= shares.max() / 2]
        return f"Their values of {listed(names)} are beyond its range. Check the units."

    def evaluate(self, catalog: Any, *, weights: Any = None, threads: int | None = None, **columns: Any) -> Scores:
        """The scores on a catalogue that has the label."""
        parts, options = self.learnt.parts, ColumnOptions.of(columns)
        labelled = read_labelled(catalog, parts["label"], self.settings.galaxy, parts["features"], weights, options)
        with Pool(threads) as pool:
            found = pool.map(
                lambda rows: self.answer(labelled.planes[:, rows])[0]["p_galaxy"], slices(len(labelled.labels), 8192)
            )
        return class_scores(labelled.labels, np.concatenate(found), labelled.weights)
