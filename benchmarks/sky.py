"""Do the checks across the sky find a planted gradient, and stay quiet on clean catalogues?

The galaxies are Stripe 82's test set, drawn again with noise. Fields differ in depth of selection and in their share
of red galaxies, as real ones do.
"""

import argparse
from typing import Any

import common
import numpy as np

import cubanz
from cubanz.assess.sky import FALSE_ALARMS, SkyCheck

ROWS = 200_000


def simulated(pool: Any, seed: int) -> Any:
    rng, table = np.random.default_rng([seed, 1]), common.enlarged(pool, 2 * ROWS + ROWS // 10, seed)
    table["ra"], table["dec"] = rng.uniform(120, 180, len(table)), rng.uniform(0, 30, len(table))
    table["ebv"] = 0.03 + 0.02 * np.sin(table["ra"] / 7) * np.cos(table["dec"] / 5)
    richness = rng.uniform(-0.3, 0.3, (200, 30))[(table["ra"] / 1.5).astype(int), (table["dec"] / 1.5).astype(int)]
    red, faint = np.sign(table["mag_u"] - table["mag_r"] - 2.5), np.sign(table["mag_r"] - np.median(table["mag_r"]))
    return table[rng.random(len(table)) < 0.5 + richness * red + 0.1 * faint * (table["ra"] - 150) / 30][:ROWS]


def checked(models: list[Any], table: Any) -> SkyCheck:
    trained, template = (np.array(model.predict(table)["z_phot"]) for model in models)
    controls = [np.array(table["mag_r"]), np.array(table["mag_g"] - table["mag_i"])]
    return SkyCheck(trained - template, trained, controls, np.array(table["ra"]), np.array(table["dec"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds, train, pool = parser.parse_args().seeds, *map(common.catalogue, ("stripe82_train", "stripe82_test"))
    models, rows = [cubanz.CuBANz().fit(train), cubanz.create("zebra").fit(train, filters="sdss")], []
    for band in "ugriz":
        table = simulated(pool, 0)
        table[f"mag_{band}"] += 0.05 * (table["ra"] - 150) / 60
        rows.append(f"{checked(models, table).gradient().sigmas:.1f}σ")
    common.print_table(["0.05 mag gradient in", *"ugriz"], [["significance", *rows]])
    alarms = np.zeros(2, int)
    for seed in range(seeds):
        check = checked(models, table := simulated(pool, seed))
        alarms += [check.gradient().significant, check.trend(np.array(table["ebv"])).significant]
    header = ["clean catalogues", "gradient alarms", "extinction alarms", "expected of each"]
    common.print_table(header, [[seeds, *alarms, FALSE_ALARMS * seeds]])
