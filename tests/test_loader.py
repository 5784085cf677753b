"""The choice among the builds of the compiled core."""

import platform
from pathlib import Path

import pytest

from cubanz.kernels.loader import LEVELS, supported_levels

CPU_INFO = Path("/proc/cpuinfo")


@pytest.mark.parametrize(
    ("extensions", "fastest"),
    [
        ("", "baseline"),
        ("NEON ASIMD", "baseline"),
        ("SSE42 AVX AVX2", "baseline"),
        ("AVX2 FMA3 AVX512F AVX512_KNL", "avx2"),
        ("AVX2 FMA3 AVX512F AVX512_SKX", "avx512"),
        ("X86_V2", "baseline"),
        ("X86_V2 X86_V3", "avx2"),
        ("X86_V2 X86_V3 X86_V4", "avx512"),
    ],
)
def test_old_and_new_names_of_extensions(extensions, fastest):
    assert supported_levels(set(extensions.split()))[-1] == fastest


@pytest.mark.skipif(platform.machine() != "x86_64" or not CPU_INFO.exists(), reason="needs Linux on x86-64")
def test_the_levels_are_those_that_linux_reports():
    """If NumPy renamed its extensions again, cubanz would only run slower."""
    flags = set(CPU_INFO.read_text().split())
    assert ("avx2" in LEVELS) == ({"avx2", "fma"} <= flags)
    assert ("avx512" in LEVELS) == ({"avx512f", "avx512dq", "avx512bw", "avx512vl"} <= flags)
