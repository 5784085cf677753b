"""Saves a small model of each kind, and its answers, for a new format version. A released version's never change."""

import sys
from pathlib import Path

import numpy as np

import cubanz
from cubanz.methods.saving.modelfile import FORMAT_VERSION

TESTS = Path(__file__).parents[1] / "tests"
SMALL = {
    "cubanz": {"experts": True, "committee": 1, "layers": 2, "width": 16, "min_members": 3},
    "published": {"min_members": 3, "delta_z": 0.05, "whole_epochs": 300, "cluster_epochs": 50},
    "annz": {"committee": 2, "iterations": 50},
    "bpz": {"z_step": 0.05, "interpolate": 0, "templates": "cww"},
    "deep-field": {"z_step": 0.05, "z_max": 2, "learn": False},
    "star-galaxy": {"committee": 1, "width": 8},
}


def main() -> None:
    sys.path.append(str(TESTS))
    from sky import galaxies

    train, folder = galaxies(250, 1), TESTS / "models" / f"v{FORMAT_VERSION}"
    train["class"] = np.where(train["redshift"] > 0.4, "GALAXY", "STAR")
    folder.mkdir(exist_ok=True)
    models = {}
    for method, settings in SMALL.items():
        options = {"cubanz": {"target": galaxies(200, 2)}, "star-galaxy": {"label": "class"}}.get(method, {})
        options |= {"filters": "sdss"} if "z_step" in settings else {}
        models[method] = cubanz.create(method, **settings).fit(train, **options)
    simulating = cubanz.CuBANz(simulate=True, committee=2, layers=2, width=16)
    models["simulated"] = simulating.fit(galaxies(250, 1), filters="sdss", features="mag_err_r")
    for name, model in models.items():
        model.save(folder / f"{name}.cubanz")
        answers = model.predict(folder.parent / "galaxies.ecsv")
        answers[list(model.result_columns)].write(folder / f"{name}.ecsv", overwrite=True)


if __name__ == "__main__":
    main()
