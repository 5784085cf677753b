import numpy as np

from cubanz.sed.absorption import madau
from cubanz.sed.filters import load_filters
from cubanz.sed.libraries import load_library
from cubanz.sed.synthetic import FilterGrid


def test_our_histories_have_the_colours_of_the_reference_grid(data, monkeypatch):
    """The two come from different editions of the models, with different stellar libraries and IMFs."""
    from cubanz.sed import bc03

    reference = load_library(str(data / "sed/bc03_8x50.fits"))
    monkeypatch.setattr(bc03, "AGES", np.array([curve.age for curve in reference[:50]]))
    ours = bc03.star_formation_histories.__wrapped__()
    assert [curve.name for curve in ours] == [curve.name for curve in reference]
    telescope = FilterGrid(load_filters("sdss", "ugriz"), np.array([0.1, 0.3, 0.5]), absorption=madau)
    colours = [
        np.diff(2.5 * np.log10(telescope.models(telescope.binned(library), False))) for library in (ours, reference)
    ]
    differences = np.abs(colours[0] - colours[1])
    assert np.median(differences) < 0.015 and np.percentile(differences, 95) < 0.04
