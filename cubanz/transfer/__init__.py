"""Learns from simulated galaxies first, and then from any spectra."""
