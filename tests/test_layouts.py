"""Layout files: each key's reading, the drafts of `info --write-layout`, and what a model remembers."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import cubanz
from cubanz.catalog.band_columns import BandColumns, LeftOut
from cubanz.catalog.band_values import read_band
from cubanz.catalog.opening import open_catalog
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.reader import PhotometryReader
from cubanz.catalog.samples.sample import read_sample
from cubanz.catalog.units import parse_unit
from cubanz.cli import info_commands
from cubanz.workflows.layout_draft import write_layout

nan = np.nan
MIXED = """
[bands.W1]
value = "wise"
error = "dwise"
unit = "vega"
[bands.g]
value = "blue"
error = "dblue"
unit = "AB"
offset = 0.25
filter = "sdss.g"
[bands.r]
value = "red"
error = "dred"
unit = "uJy"
filter = "r.txt"
"""


def njy(magnitude):
    return 10 ** (0.4 * (31.4 - np.asarray(magnitude, float)))


@pytest.fixture
def layout(tmp_path):
    def write(text, name="layout.toml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def mixed():
    rng = np.random.default_rng(0)
    z = rng.uniform(0.1, 1, 300)
    r = rng.uniform(19, 21, 300)
    errors = {name: np.full(300, 0.05) for name in ("dblue", "dred", "dwise")}
    return Table({"blue": r + z, "red": njy(r) / 1000, "wise": r - 3 - z, "z_spec": z} | errors)


def photometry(table, **options):
    return read_sample(table, ColumnOptions.of(options)).photometry


def read(columns, unit="AB", use_errors=True, **keys):
    band = BandColumns("v", parse_unit(unit, "W1"), "e" if "e" in columns else None, **keys)
    chunk = {name: np.array(column, np.float64) for name, column in columns.items()}
    before = {name: column.copy() for name, column in chunk.items()}
    flux, error = np.empty((2, len(chunk["v"])), np.float32)
    counts = np.zeros(4, np.int64)
    read_band(band, chunk, use_errors, flux, error, counts)
    np.testing.assert_equal(chunk, before)
    assert counts[3] == (flux <= 0).sum() and counts[:3].sum() == np.isnan(flux).sum()
    return flux, error


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("use_errors", [True, False])
def test_upper_limits_are_undetected(use_errors):
    columns = {"v": [12, 12, nan, -99], "e": [0.1, nan, nan, nan]}
    flux, error = read(columns, "vega", use_errors, null_error_is_limit=True, limit_sigma=2)
    close(flux, [njy(14.699), 0, nan, nan])
    close(error[1], njy(14.699) / 2)
    flux, error = read({"v": [5, 5, -99], "e": [1, -1, -99]}, "uJy", use_errors, negative_error_is_limit=True)
    close(flux, [5000, 0, nan])
    close(error[1], 5000)


def test_without_markers_a_limit_is_read_as_format_1_models_expect():
    columns = {"v": [20, 20, 37.4], "e": [nan, -1, 1.2]}
    close(read(columns)[0], [nan, nan, njy(37.4)])
    close(read(columns, use_errors=False)[0], njy([20, 20, 37.4]))


def test_clipped_fluxes_are_undetected_and_keep_only_a_true_error():
    flux, error = read({"v": [37.5, 37.2, 30, 9999], "e": [1e5, 1.2, 1, 1]}, undetected_above=35)
    close(flux, [0, 0, njy(30), nan])
    close(error[:2], [njy(37.5) * 1e5 * 0.4 * np.log(10), nan])


@pytest.mark.parametrize(("limit", "expected"), [("lim", [njy(25) / 5, nan]), (26, [njy(26) / 5] * 2)])
def test_limits_give_undetected_bands_their_errors(limit, expected):
    flux, error = read({"v": [99, 99, 20], "e": [99, -99, 0.1], "lim": [25, -99, 25]}, limit=limit, limit_sigma=5)
    close(flux, [0, 0, njy(20)])
    close(error, [*expected, njy(20) * 0.04 * np.log(10)])


def test_markers_of_the_users_own():
    close(read({"v": [nan, 30, 99, 5]}, undetected=(nan, 30), unobserved=(99,), floor=10)[0], [0, 0, nan, nan])
    columns = {"v": [-1, -1, np.float32(-9.999e9), 2], "e": [3, -1, 1, 1]}
    flux, error = read(columns, "uJy", undetected=(-1,), unobserved=(-9.999e9,))
    close(flux, [0, 0, nan, 2000])
    close(error, [3000, nan, nan, 1000])


def test_magnitudes_are_rebuilt_from_colours():
    columns = {"v": [20, 20, 20.3, 99], "a": [1, -9.999, 79.2, -99], "b": [0.5, 0, 0.5, -1]}
    close(read(columns, colours=(("a", 1), ("b", -1)))[0], [njy(20.5), nan, 0, nan])


@given(st.lists(st.tuples(*[st.floats(width=32)] * 3), min_size=1, max_size=30), st.sampled_from(["vega", "uJy"]))
def test_any_values_give_finite_fluxes_under_every_marker(rows, unit):
    markers = {"undetected": (0,), "unobserved": (1,), "null_error_is_limit": True, "negative_error_is_limit": True}
    columns = dict(zip(("v", "e", "lim"), zip(*rows, strict=True), strict=True))
    flux, error = read(columns, unit, limit="lim", **markers)
    assert not np.isinf(flux).any() and not np.isinf(error).any() and not (error <= 0).any()


def test_a_layout_mixes_systems_and_corrects_a_zero_point(mixed, layout):
    curve = layout("", "r.txt")
    sample = read_sample(mixed, ColumnOptions.of({"layout": layout(MIXED)}))
    assert sample.photometry.bands == ("g", "r", "W1")
    close(sample.photometry.flux, [njy(mixed["blue"] + 0.25), mixed["red"] * 1000, njy(mixed["wise"] + 2.699)])
    assert sample.origin.filters == ("sdss.g", str(curve), "")
    assert photometry(mixed, layout=layout(MIXED), bands="r,g").bands == ("g", "r")


def test_a_model_remembers_its_layout(mixed, layout, tmp_path):
    path = layout(MIXED)
    model = cubanz.create("cubanz", simulate=False).fit(mixed, layout=path, threads=1)
    expected = model.predict(mixed, layout=path)["z_phot"]
    model.save(tmp_path / "model.cubanz")
    path.unlink()
    model = cubanz.load(tmp_path / "model.cubanz")
    np.testing.assert_array_equal(model.predict(mixed)["z_phot"], expected)

    mixed["blue"] += 0.25
    close(model.predict(mixed, layout=layout(MIXED.replace("0.25", "0")))["z_phot"], expected)
    with pytest.raises(cubanz.CubanzError, match="already names the columns"):
        model.predict(mixed, unit="AB")

    other = Table({"mag_g": mixed["blue"], "mag_r": 23.9 - 2.5 * np.log10(mixed["red"])})
    other["mag_err_g"] = other["mag_err_r"] = 0.05
    with pytest.warns(cubanz.CubanzWarning) as caught:
        model.predict(other)
    assert any("lacks the columns of the model's layout" in str(warning.message) for warning in caught)


def test_a_folder_is_done_again_when_its_layout_changes(mixed, layout, tmp_path):
    path = layout(MIXED)
    model = cubanz.create("cubanz", simulate=False).fit(mixed, layout=path, threads=1)
    (tmp_path / "in").mkdir()
    mixed.write(tmp_path / "in" / "a.fits")
    means = []
    for offset in ("0.25", "0.27"):
        layout(MIXED.replace("0.25", offset))
        cubanz.predict_files(model, tmp_path / "in", tmp_path / "out", layout=path, threads=1)
        means.append(Table.read(next((tmp_path / "out").glob("a*")))["z_phot"].mean())
    assert means[1] > means[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"AB"', "AB", r"layout.toml: .*line 9"),
        ("offset", "ofset", r"\[bands.g\]: There is no key ofset. Did you mean offset"),
        ("0.25", '"0.25"', r"\[bands.g\]: offset takes a number"),
        ("0.25", "nan", r"\[bands.g\]: offset takes a number"),
        ('"uJy"', '""', r"\[bands.r\]: unit is not filled in"),
        ('"uJy"', '"km"', r"\[bands.r\]: unit is 'km'"),
        ('"dred"', '"dread"', r"\[bands.r\]: .* no column dread for error. Did you mean dred"),
        ("bands.W1", "bands.Q", r"\[bands.Q\]: Vega magnitudes are known only"),
        ('"uJy"', '"uJy"\nplus = ["blue"]', r"\[bands.r\]: plus is for magnitudes"),
        ('"uJy"', '"uJy"\nindex = 1', r"\[bands.r\]: Column red holds one value"),
        ('error = "dred"', "null_error_is_limit = true", "needs an error column"),
        ("[bands.W1]", "[bands]", r"\[bands.value\]: This must be a table"),
        (MIXED, "", "names no band"),
    ],
)
def test_a_broken_layout_is_refused_with_its_place(mixed, layout, old, new, message):
    with pytest.raises(cubanz.CubanzError, match=message):
        photometry(mixed, layout=layout(MIXED.replace(old, new)))


def test_a_missing_layout_is_refused(mixed, tmp_path):
    with pytest.raises(cubanz.CubanzError, match="Cannot read the layout file"):
        photometry(mixed, layout=tmp_path / "none.toml")


def survey_table(patterns, bands):
    rng = np.random.default_rng(1)
    return Table(
        {pattern.format(band): rng.uniform(*span, 20) for pattern, span in patterns.items() for band in bands.split()}
    )


@pytest.mark.parametrize(
    "table",
    [
        survey_table({"modelMag_{}": (18, 24), "modelMagErr_{}": (0.1, 0.2), "extinction_{}": (0, 1)}, "u g r i z"),
        survey_table({"FLUX_{}": (1, 9), "FLUX_IVAR_{}": (1, 9), "MW_TRANSMISSION_{}": (0.8, 1)}, "G R Z W1"),
        survey_table({"w{}mpro": (10, 15), "w{}sigmpro": (0.1, 0.2)}, "1 2 3 4"),
        Table({"MODELFLUX": np.full((9, 5), 3.0) + np.arange(5), "MODELFLUX_IVAR": np.full((9, 5), 4.0)}),
    ],
)
def test_a_draft_reads_as_the_catalogue_did(table, tmp_path):
    assert write_layout(table, tmp_path / "draft.toml")
    plain = read_sample(table, ColumnOptions())
    drafted = read_sample(table, ColumnOptions.of({"layout": tmp_path / "draft.toml"}))
    np.testing.assert_array_equal(drafted.photometry.flux, plain.photometry.flux)
    np.testing.assert_array_equal(drafted.photometry.error, plain.photometry.error)
    assert (drafted.origin.survey, drafted.origin.extinction) == (plain.origin.survey, plain.origin.extinction)


def draft(table, tmp_path):
    table.write(tmp_path / "table.csv")
    path = tmp_path / "draft.toml"
    with pytest.warns(cubanz.CubanzWarning, match="Complete"):
        assert not write_layout(tmp_path / "table.csv", path)
    return path, tomllib.loads(path.read_text())["bands"]


def test_a_draft_leaves_an_unknown_unit_blank(tmp_path):
    table = survey_table({"flux_{}": (1, 9), "flux_err_{}": (1, 2)}, "g r i")
    path, bands = draft(table, tmp_path)
    assert [(band["error"], band["unit"]) for band in bands.values()] == [(f"flux_err_{b}", "") for b in "gri"]
    path.write_text(path.read_text().replace('unit = ""', 'unit = "uJy"'))
    close(photometry(table, layout=path).flux[0], table["flux_g"] * 1000)


def test_a_draft_of_rival_photometry_holds_one_set_and_names_both(tmp_path):
    path, bands = draft(survey_table({"mag_{}": (18, 22), "{}_mag": (18, 22)}, "g r i"), tmp_path)
    assert list(bands) == ["g", "r", "i"]
    assert "mag_{band}" in path.read_text() and "{band}_mag" in path.read_text()


def test_a_draft_of_a_table_without_photometry_lists_its_columns(tmp_path):
    path, bands = draft(Table({"width": [1.0], "height": [2.0]}), tmp_path)
    assert bands["g"]["value"] == "" and "height" in path.read_text()


def test_info_writes_a_layout_and_never_replaces_one(mixed, layout, tmp_path):
    mixed.write(tmp_path / "a.csv")
    words = [str(tmp_path / "a.csv"), "--layout", str(layout(MIXED)), "--write-layout", str(tmp_path / "new.toml")]
    assert "blue, red, wise" in CliRunner().invoke(info_commands.info, words).output
    assert tomllib.loads((tmp_path / "new.toml").read_text())["bands"]["g"]["offset"] == 0.25
    assert "may hold your corrections" in str(CliRunner().invoke(info_commands.info, words).exception)


def test_bands_that_are_left_out_are_a_warning_in_training():
    options = ColumnOptions()
    reader = PhotometryReader(open_catalog(survey_table({"mag_{}": (18, 22)}, "g r i"), options), options)
    groups = (LeftOut(("aper_g",), "Choose it.", new_bands=False), LeftOut(("irac_1",), "Add it."))
    reader.layout = replace(reader.layout, left_out=groups)
    with pytest.warns(cubanz.CubanzWarning, match=r"left out irac_1\. Add it") as caught:
        reader.announce()
    assert len(caught) == 1
