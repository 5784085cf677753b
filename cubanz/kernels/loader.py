"""Loads the build of the compiled core that suits this processor."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from ..errors import CubanzError, listed

# The module of each level, from the slowest to the fastest.
BUILDS = {"baseline": "cubanz._core", "avx2": "cubanz._core_avx2", "avx512": "cubanz._core_avx512"}


def supported_levels(extensions: set[str]) -> list[str]:
    """The levels that a processor can run, from NumPy's names for its SIMD extensions."""
    levels = ["baseline"]
    # From version 2.4, NumPy names whole x86-64 levels in place of single extensions.
    if "X86_V3" in extensions or {"AVX2", "FMA3"} <= extensions:
        levels.append("avx2")
    if "X86_V4" in extensions or "AVX512_SKX" in extensions:
        levels.append("avx512")
    return levels


def _simd_extensions() -> set[str]:
    """What NumPy found on this processor when it was imported."""
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return {*simd.get("baseline", ()), *simd.get("found", ())}


LEVELS = [level for level in supported_levels(_simd_extensions()) if find_spec(BUILDS[level])]
if not LEVELS:
    raise ImportError("This copy of cubanz has no compiled core. Install it with `pip install .`, or `-e .` to edit.")
LEVEL = os.environ.get("CUBANZ_SIMD", "").lower() or LEVELS[-1]
if LEVEL not in LEVELS:
    raise CubanzError(f"CUBANZ_SIMD is {LEVEL}, but this machine can run only: {listed(LEVELS)}.")

if TYPE_CHECKING:
    from .. import _core as kernels
else:
    kernels = import_module(BUILDS[LEVEL])

__all__ = ["LEVEL", "LEVELS", "kernels"]
