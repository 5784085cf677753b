"""What a method is trained on."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .._util.settings import About, Seeded
from .._util.threads import Pool
from ..photometry import Spectra
from .inputs import AsinhTransform


@dataclass(frozen=True, kw_only=True)
class PhotometrySettings(Seeded):
    """The settings of every method that reads photometry."""

    use_errors: Annotated[bool, About("Use the catalogue's error columns")] = True


@dataclass(frozen=True)
class TrainingData:
    """A method may choose settings on `held_out`, but must not fit to it."""

    training: Spectra
    held_out: Spectra
    calibration: Spectra  # the held-out galaxies, weighted to be like the target if there is one
    bands: AsinhTransform
    rng: np.random.Generator
    pool: Pool
