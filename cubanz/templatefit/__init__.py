"""Builds, fits and tunes a template model."""
