"""Each kind of redshift method keeps its accuracy on the bundled SDSS galaxies.

Each limit is the mean over seeds 0 to 3, made worse by four standard deviations or by 3%, whichever is more. Another
seed, compiler or instruction level therefore passes. The older methods get fewer spectra and epochs, to save time.
"""

from dataclasses import dataclass, field

import pytest

import cubanz
from cubanz.workflows.demo import demo_catalogs


@dataclass(frozen=True)
class Case:
    method: str
    rms: float
    nmad: float
    cde_loss: float
    spectra: int = 2000
    coverage_margin: float = 0.08  # about 0.68; calibrating on a few hundred spectra leaves a scatter of 0.02
    settings: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


SDSS = {"filters": "sdss"}
CASES = [
    Case("cubanz", rms=0.0192, nmad=0.0131, cde_loss=-20.45, spectra=8000, coverage_margin=0.06),
    Case("annz", rms=0.0229, nmad=0.0176, cde_loss=-14.2, coverage_margin=0.12, settings={"iterations": 100}),
    Case("published", rms=0.0243, nmad=0.0201, cde_loss=-12.6, settings={"whole_epochs": 2000, "cluster_epochs": 200}),
    Case("hyperz-cww", rms=0.0672, nmad=0.0317, cde_loss=-6.22, options=SDSS),  # χ² alone
    Case("bpz", rms=0.0509, nmad=0.0275, cde_loss=-7.58, options=SDSS),  # priors and zero points
    Case("zebra", rms=0.0351, nmad=0.0232, cde_loss=-11.34, options=SDSS),  # repaired templates
    Case("deep-field", rms=0.0331, nmad=0.0229, cde_loss=-9.85, settings={"z_max": 1}, options=SDSS),  # combinations
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.method)
def test_accuracy_on_the_bundled_galaxies(case):
    train, test = demo_catalogs()
    model = cubanz.create(case.method, **case.settings).fit(train[: case.spectra], threads=1, **case.options)
    scores = model.evaluate(test, threads=1)
    assert scores["no_estimate"] == 0
    assert scores["rms"] < case.rms
    assert scores["nmad"] < case.nmad
    assert scores["cde_loss"] < case.cde_loss
    assert scores["coverage68"] == pytest.approx(0.68, abs=case.coverage_margin)
