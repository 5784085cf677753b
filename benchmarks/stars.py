"""How well the default method tells SDSS's stars and quasars from its galaxies, with labels and without."""

import numpy as np
from astropy.table import Table
from common import catalogue, print_table
from lightgbm import LGBMClassifier

import cubanz

CLASSES = ("GALAXY", "STAR", "QSO")


def class_numbers(table: Table) -> np.ndarray:
    return np.array([CLASSES.index(name) for name in table["class"]])


def magnitudes_and_colours(table: Table) -> np.ndarray:
    magnitudes = np.column_stack([table[band] for band in "ugriz"])
    return np.hstack([magnitudes, np.diff(magnitudes)])


def class_scores(probabilities: np.ndarray, truth: np.ndarray) -> list[str]:
    """The accuracy and the log loss, from a row of probabilities for each class."""
    loss = -np.log(np.choose(truth, probabilities)).mean()
    return [f"{np.mean(probabilities.argmax(axis=0) == truth):.1%}", f"{loss:.3f}"]


def flag_shares(flags: np.ndarray, truth: np.ndarray) -> list[str]:
    """The share of each class with flag 128, and then the share of each that passes the usual cut."""
    return [f"{rows[truth == k].mean():.1%}" for rows in (flags & 128 > 0, flags & 3 == 0) for k in range(len(CLASSES))]


def main() -> None:
    train = catalogue("sdss_classes_train")
    test = catalogue("sdss_classes_test")
    truth = class_numbers(test)
    labelled = cubanz.CuBANz().fit(train, filters="sdss").predict(test)
    unlabelled = cubanz.CuBANz().fit(train[train["class"] == "GALAXY"], filters="sdss").predict(test)
    unmarked = train[[name for name in train.colnames if name != "class"]]
    unmarked["redshift"][train["class"] != "GALAXY"] = np.nan
    mixed = cubanz.CuBANz().fit(unmarked, filters="sdss").predict(test)
    ours = np.array([1 - labelled["p_star"] - labelled["p_qso"], labelled["p_star"], labelled["p_qso"]])
    trees = LGBMClassifier(n_estimators=150, learning_rate=0.04, verbose=-1)
    trees.fit(magnitudes_and_colours(train), class_numbers(train))
    theirs = trees.predict_proba(magnitudes_and_colours(test)).T
    print_table(
        ["", "accuracy", "log loss"],
        [["cubanz", *class_scores(ours, truth)], ["LightGBM", *class_scores(theirs, truth)]],
    )
    print_table(
        ["trained", *(f"{name} {what}" for what in ("with flag 128", "passing") for name in CLASSES)],
        [
            [name, *flag_shares(np.array(result["flags"]), truth)]
            for name, result in (
                ("with labels", labelled),
                ("with unlabelled stars", mixed),
                ("on galaxies alone", unlabelled),
            )
        ],
    )


if __name__ == "__main__":
    main()
