"""A shifted zero point is named, and other differences between samples are not taken for one."""

import re

import pytest
from astropy.table import Table
from sky import galaxies

import cubanz
from cubanz import CuBANz, CubanzError, CubanzWarning

QUICK = {"simulate": False, "committee": 1, "layers": 2}
BINS = [0.1, 0.4, 0.75]


def shifted(table, column="mag_i", shift=0.15):
    table = table.copy()
    table[column] += shift
    return table


def named_shifts(text):
    found = re.findall(r"(\w+) is ([\d.]+) mag too (faint|bright)", text)
    return {band: float(size) * (1 if way == "faint" else -1) for band, size, way in found}


@pytest.mark.parametrize(("band", "shift"), [("r", 0.15), ("i", -0.15), ("z", 0.2)])
def test_predict_names_the_band_and_the_shift(model, band, shift, notes):
    table = shifted(galaxies(20_000, 2), f"mag_{band}", shift)
    table.sort("mag_r", reverse=True)
    with pytest.warns(CubanzWarning, match="zero points"):
        model.predict(table)
    assert named_shifts(notes.text) == {band: pytest.approx(shift, abs=0.02)}


def test_train_and_nz_stop_unless_the_mismatch_is_allowed(model, test_set):
    wrong = shifted(test_set)
    for work in (
        lambda **options: CuBANz(**QUICK).fit(galaxies(1500, 1), target=wrong, **options),
        lambda **options: model.nz(wrong, BINS, **options),
        lambda **options: model.nz(test_set, BINS, reference=wrong, **options),
    ):
        with pytest.raises(
            CubanzError, match=r"i is 0\.1\d+ mag too faint.*Add -0\.1\d+ to its i.*allow_mismatch=True"
        ):
            work()
        with pytest.warns(CubanzWarning, match="zero points"):
            work(allow_mismatch=True)


def test_a_folder_run_names_the_shifted_file(model, test_set, tmp_path, notes):
    (folder := tmp_path / "in").mkdir()
    test_set.write(folder / "good.fits")
    shifted(test_set).write(folder / "bad.fits")
    cubanz.predict_files(model, folder, tmp_path / "out")
    assert re.findall(r"(\w+)\.fits: This catalogue's zero points", notes.text) == ["bad"]


def test_other_samples_raise_no_alarm(model, notes):
    table = galaxies(6000, 2)
    colour = table["mag_g"] - table["mag_r"]
    for rows in (colour > 1.2, colour < 0.8, table["redshift"] > 0.6, table["mag_r"] < 19.5, slice(None)):
        model.predict(table[rows])
    for rows in (table["mag_r"] < 20, table["redshift"] < 0.4, colour > 1):
        CuBANz(**QUICK).fit(table[rows][:1000], target=galaxies(3000, 3))
    model.predict(shifted(table[:50]))  # too few rows to tell
    assert "zero points" not in notes.text


def test_a_small_shift_in_real_photometry(data, notes):
    model = CuBANz(**QUICK).fit(Table.read(data / "catalogues" / "dc2_train.fits")[::2])
    table = Table.read(data / "catalogues" / "dc2_test.fits")
    model.predict(table)
    assert "zero points" not in notes.text
    model.predict(shifted(table, "mag_z_lsst", 0.05))
    assert named_shifts(notes.text) == {"z": pytest.approx(0.05, abs=0.01)}
