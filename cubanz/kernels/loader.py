"""Loads the build of the compiled core that suits this processor."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from numpy._core._multiarray_umath import __cpu_features__

from ..errors import CubanzError, listed

# Level: (module, the processor features that it needs), from the slowest to the fastest.
BUILDS = {
    "baseline": ("cubanz._core", ()),
    "avx2": ("cubanz._core_avx2", ("AVX2", "FMA3")),
    "avx512": ("cubanz._core_avx512", ("FMA3", "AVX512F", "AVX512DQ", "AVX512BW", "AVX512VL")),
}
LEVELS = [
    level
    for level, (module, needs) in BUILDS.items()
    if all(__cpu_features__.get(feature) for feature in needs) and find_spec(module)
]
if not LEVELS:
    raise ImportError("This copy of cubanz has no compiled core. Install it with `pip install .`, or `-e .` to edit.")
LEVEL = os.environ.get("CUBANZ_SIMD", "").lower() or LEVELS[-1]
if LEVEL not in LEVELS:
    raise CubanzError(f"CUBANZ_SIMD is {LEVEL}, but this machine can run only: {listed(LEVELS)}.")

if TYPE_CHECKING:
    from .. import _core as kernels
else:
    kernels = import_module(BUILDS[LEVEL][0])

__all__ = ["LEVEL", "LEVELS", "kernels"]
