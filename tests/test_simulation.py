"""The simulated population, and the default method with few spectra, none, or only bright ones."""

import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given, settings
from hypothesis import strategies as st
from sky import galaxies

import cubanz
from cubanz import CuBANz, CubanzError, CubanzWarning, Flag
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample
from cubanz.learning.inputs import typical_noise
from cubanz.learning.splitting import fold_numbers
from cubanz.photometry import Photometry
from cubanz.sed.absorption import inoue
from cubanz.sed.anchoring import Anchors
from cubanz.sed.filters import load_filters, mean_wavelength, typical_filters
from cubanz.sed.simulation import Simulation
from cubanz.workflows.demo import demo_catalogs

TRAIN, TEST = demo_catalogs()
QUICK = {"committee": 2, "layers": 2, "width": 32}
PHOTOMETRY = read_sample(TEST, ColumnOptions()).photometry


def blind(table):
    return table[[name for name in table.colnames if name not in ("Z", "redshift")]]


def as_magnitudes(table, offsets=0, errors=True):
    """Under names that tell no survey."""
    sample = read_sample(table, ColumnOptions())
    photometry = sample.photometry
    magnitudes = photometry.magnitudes() + np.reshape(offsets, (-1, 1))
    found = Table({f"mag_{band}": plane for band, plane in zip("ugriz", magnitudes, strict=True)})
    for band, plane in zip("ugriz" * errors, 1.0857 * photometry.error / np.abs(photometry.flux), strict=False):
        found[f"mag_err_{band}"] = plane
    found["redshift"] = sample.z
    return found


def simulation_of(photometry, seed=0):
    rng = np.random.default_rng(seed)
    return Simulation.of(photometry, typical_noise(photometry), load_filters("sdss", "ugriz"), rng), rng


def test_simulated_galaxies_are_like_the_real_ones():
    photometry = PHOTOMETRY.take(slice(None))
    photometry.flux[0, ::4] = np.nan
    simulation, rng = simulation_of(photometry)
    simulated = simulation.galaxies(8000, rng)
    magnitudes = [np.nanmedian(own.magnitudes(), axis=1) for own in (photometry, simulated.photometry)]
    assert (np.abs(magnitudes[1] - magnitudes[0]) < [0.5, 0.2, 0.1, 0.1, 0.1]).all()  # more of them are blue
    assert np.median(simulated.z) == pytest.approx(np.median(TEST["Z"]), rel=0.25)
    assert np.nanmedian(simulated.photometry.error, axis=1) == pytest.approx(
        np.nanmedian(photometry.error, axis=1), rel=0.15
    )
    assert np.isnan(simulated.photometry.flux).mean(axis=1) == pytest.approx([0.25, 0, 0, 0, 0], abs=0.02)


def test_undetected_bands_are_marked_as_the_catalogue_marks_them():
    photometry = PHOTOMETRY.take(slice(None))
    photometry.error[0] *= 8
    photometry.flux[0][photometry.flux[0] < photometry.error[0]] = 0
    simulation, rng = simulation_of(photometry)
    flux = simulation.galaxies(8000, rng).photometry.flux[0]
    assert flux.min() == 0 and (flux == 0).mean() == pytest.approx((photometry.flux[0] == 0).mean(), abs=0.12)


def test_noise_is_found_where_no_errors_are_stated():
    photometry = PHOTOMETRY.take(slice(None))
    noise = 0.5 * np.median(photometry.flux[0])
    photometry.flux[0] += np.random.default_rng(0).normal(0, noise, len(photometry))
    bare = Photometry(photometry.bands, photometry.flux, np.full_like(photometry.flux, np.nan), has_errors=False)
    assert simulation_of(bare)[0].survey.noise[0] == pytest.approx(noise, rel=0.3)


def test_spectra_correct_a_zero_point():
    simulation, rng = simulation_of(PHOTOMETRY)
    population = simulation.population(1, rng)
    spectra = simulation.survey.simulate(population, 400, rng)
    spectra.photometry.flux[3] *= 10**-0.04
    before = population.correction
    Anchors(population, spectra, simulation.survey.noise, rng).correct_population()
    change = (population.correction - before)[population.grid.nodes(np.array([0.1]))[0]]
    assert change[3] - (change[2] + change[4]) / 2 == pytest.approx(0.1, abs=0.02)


def test_inoue_absorption():
    """The values are from the paper's formulae, term by term."""
    transmission = inoue(np.array([700, 850, 950, 1100.0]), np.array([0.8, 2.5, 7]))
    assert transmission[:2] == pytest.approx(
        np.array([[0.738, 0.864, 0.961, 0.970], [0.278, 0.501, 0.833, 0.844]]), abs=0.002
    )
    assert transmission[2].max() < 0.005


def test_typical_curves_follow_the_names():
    curves = typical_filters(["u", "F606W", "Ks", "F410M"])
    assert [mean_wavelength(curve) for curve in curves] == pytest.approx([3560, 6060, 21600, 41000], rel=0.03)
    assert typical_filters(["g", "r", "band3"]) is None


@settings(max_examples=10)
@given(st.lists(st.integers(0, 30), min_size=8, max_size=60), st.integers(0, 9))
def test_folds_keep_groups_whole_and_even(groups, seed):
    groups = np.array(groups)
    folds = fold_numbers(groups, 4, np.random.default_rng(seed))
    sizes = [len(set(groups[folds == fold])) for fold in range(4)]
    assert sum(sizes) == len(set(groups)) and max(sizes) - min(sizes) <= 1


@pytest.fixture(scope="module")
def unchecked():
    with pytest.warns(CubanzWarning, match="No spectra have checked"):
        return CuBANz().fit(blind(TRAIN))


def test_no_spectra(unchecked, tmp_path):
    scores = unchecked.evaluate(TEST)
    assert scores["nmad"] < 0.019 and scores["cde_loss"] < -13.5 and 0.6 < scores["coverage68"] < 0.82
    unchecked.save(tmp_path / "m.cubanz")
    about = cubanz.load(tmp_path / "m.cubanz").info()
    assert about["held_out"] == {} and about["simulation"]["filters"] == "sdss"
    assert about["simulation"]["scores_on_simulated_galaxies"]["nmad"] < 0.03
    assert unchecked.nz(TEST, [0, 0.4])["mean_z"][0] == pytest.approx(TEST["Z"].mean(), abs=0.01)


def test_with_no_spectra_flag_2_comes_only_with_64(unchecked):
    strange = TEST[:200].copy()
    strange["MODELFLUX"][:100, 1] *= 10
    flags = unchecked.predict(strange)["flags"] & (Flag.OUTSIDE_COVERAGE | Flag.UNKNOWN)
    assert (flags[:100] == 66).all() and set(flags[100:]) <= {0, 66} and (flags[100:] == 0).mean() > 0.9


def test_fifty_spectra_are_all_scored_and_band_names_are_enough(run):
    as_magnitudes(TRAIN[:50]).write("few.fits")
    done = run("train", "few.fits", "-o", "m.cubanz", *(f"--set={key}={value}" for key, value in QUICK.items()))
    model = cubanz.load("m.cubanz")
    assert "typical curves" in done.stderr and model.info()["simulation"]["used"] and model.held_out["rows"] == 50
    scores = model.evaluate(as_magnitudes(TEST))
    assert scores["nmad"] < 0.019 and scores["cde_loss"] < -13.5 and 0.58 < scores["coverage68"] < 0.8


def test_rows_without_redshifts_are_the_target_beyond_bright_spectra():
    table = as_magnitudes(TRAIN[:4000])
    faint = table["mag_r"] > 16.3
    truth = table[table["mag_r"] > 17.2]
    table["redshift"][faint] = np.nan
    model = CuBANz(**QUICK).fit(table)
    assert "beyond the spectra" in model.info()["simulation"]["why"]
    flags = model.predict(truth)["flags"]
    assert (flags & 66 == 2).mean() > 0.9
    scores = model.evaluate(truth)
    assert scores["nmad"] < 0.021 and 0.58 < scores["coverage68"] < 0.82


def test_a_few_spectra_and_threads_change_no_bytes():
    table = vstack([as_magnitudes(TRAIN[:5]), blind(as_magnitudes(TEST[:300]))])
    one, two = (CuBANz(**QUICK).fit(table, filters="sdss", threads=threads) for threads in (1, 2))
    assert one.hash == two.hash and one.info()["spectra"] == 5


def test_a_simulation_that_is_wrong_has_no_say():
    table = as_magnitudes(TRAIN[:300])
    table["redshift"] = 1 + 10 * table["redshift"]
    model = CuBANz(**QUICK).fit(table)
    assert "wrong for these objects" in model.info()["simulation"]["why"]
    assert model.held_out == CuBANz(simulate=False, **QUICK).fit(table).held_out


def test_unknown_bands_and_plenty_of_spectra_need_no_simulation(demo_folder):
    assert (
        "do not tell their wavelengths"
        in CuBANz(**QUICK).fit(galaxies(100, bands=["x1", "x2", "x3"])).info()["simulation"]["why"]
    )
    model = cubanz.load(demo_folder / "demo.cubanz")
    assert model.info()["simulation"] == {"used": False, "why": "8,000 spectra are plenty"}
    flags = model.predict(TEST)["flags"]
    assert set(flags[flags < 128] & 66) == {0, 66}


@pytest.mark.parametrize(
    ("offsets", "options", "message"),
    [
        (0, {}, "no column of spectroscopic redshifts.*filters="),
        (0, {"filters": "hsc"}, "no curve for the band u"),
        ([-0.9, 0.1, -0.16, -0.37, -0.54], {"filters": "sdss"}, "suit Vega magnitudes.*unit="),
        (7.5, {"filters": "sdss"}, "1,000 times brighter.*unit="),
        (-7.5, {"filters": "sdss"}, r"typical \w is 8\.\d in AB.*unit="),
        ([0, -2, 0, 2, 0], {"filters": "sdss"}, "unlike any galaxy"),
    ],
)
def test_bad_input_gets_a_remedy_and_no_model(offsets, options, message):
    with pytest.raises(CubanzError, match=message):
        CuBANz().fit(blind(as_magnitudes(TEST[:500], offsets)), **options)
