"""How a catalogue differs from a model's spectra: in range, in density and in zero points."""
