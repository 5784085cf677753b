"""The core, built for AVX-512."""

include "_core.pyx"
