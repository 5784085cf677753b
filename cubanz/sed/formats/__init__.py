"""Readers of the filter files and spectra of other codes."""
