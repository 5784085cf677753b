"""The core, built for AVX2 and FMA."""

include "_core.pyx"
