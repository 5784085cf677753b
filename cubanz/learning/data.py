"""What a method is trained on."""

from dataclasses import dataclass

import numpy as np

from .._util.threads import Pool
from ..photometry import Spectra
from .inputs import Bands


@dataclass(frozen=True)
class Lesson:
    """What a method learns from. It may choose settings on `held_out`, but must not fit to it."""

    training: Spectra
    held_out: Spectra
    calibration: Spectra  # the same galaxies, weighted to be like the target if there is one
    bands: Bands
    rng: np.random.Generator
    pool: Pool
