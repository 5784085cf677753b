"""Finds a catalogue's photometry from the names, units and first values of its columns."""
