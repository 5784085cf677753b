"""Saved models: old ones open with the same answers, and damaged ones never reach a kernel."""

import hashlib
import io
import json
import pickle
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from sky import assert_same, galaxies

import cubanz
from cubanz import CubanzError
from cubanz.methods.estimator import from_bytes
from cubanz.methods.saving.modelfile import FORMAT_VERSION

SAVED = Path(__file__).parent / "models"
MODELS = sorted(SAVED.glob("*/*.cubanz"))
CATALOG = Table.read(SAVED / "galaxies.ecsv")


@pytest.fixture(scope="module")
def model():
    """A small model, because these tests also run under the sanitizers, where training is slow."""
    return cubanz.CuBANz(committee=2, simulate=False, layers=1, width=16).fit(galaxies(300, seed=1), threads=1)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def is_refused(contents):
    """Whether loading refuses these bytes. If so it must say why; if not, the model's answers must be sound."""
    try:
        model = from_bytes(contents)
    except CubanzError as error:
        assert re.search("not a sound cubanz model: .+ Copy it again|Upgrade cubanz", str(error))
        return True
    with np.errstate(all="ignore"):
        assert model.info()["hash"] == hashlib.sha256(contents).hexdigest()
        result = model.predict(CATALOG, threads=1)
    estimates = np.ma.filled(result["p_galaxy" if model.method == "star-galaxy" else "z_phot"], np.nan)
    assert len(result) == len(CATALOG)
    np.testing.assert_array_equal(np.isfinite(estimates), (result["flags"] & cubanz.Flag.NO_ESTIMATE) == 0)
    return False


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_gives_the_same_answers(path, tmp_path):
    model, expected = cubanz.load(path), Table.read(path.with_suffix(".ecsv"))
    assert_same(
        model.predict(CATALOG), expected, [name for name in expected.colnames if name not in ("template", "chi2")], 2e-3
    )
    model.save(tmp_path / "again.cubanz")
    assert (
        cubanz.load(tmp_path / "again.cubanz").predict(CATALOG).as_array().tobytes()
        == model.predict(CATALOG).as_array().tobytes()
    )
    assert all(name == "model.json" or name.endswith(".npy") for name in members(path))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_has_saved_models(version):
    assert len(list(SAVED.glob(f"v{version}/*.cubanz"))) >= 6


def test_a_new_model_survives_saving(model, test_set, tmp_path):
    model.save(tmp_path / "m.cubanz")
    again = cubanz.load(tmp_path / "m.cubanz")
    assert (
        again.info() == model.info()
        and again.predict(test_set).as_array().tobytes() == model.predict(test_set).as_array().tobytes()
    )


def test_foreign_newer_and_oversized_files(monkeypatch):
    contents = members(MODELS[0])
    newer = json.dumps(json.loads(contents["model.json"]) | {"format_version": FORMAT_VERSION + 1})
    for data, message in (
        (MODELS[0].read_bytes()[:-100], "cut short"),
        (zipped({"a.txt": "hello"}), "no model.json"),
        (zipped({"model.json": "[]"}), "another program's"),
        (zipped({"model.json": "[" * 100_000}), "not a sound"),
        (zipped(contents | {"model.json": newer}), "Upgrade cubanz"),
        (zipped(contents | {"model.json": " " * 20_000_000}, zipfile.ZIP_DEFLATED), "over the limit"),
    ):
        with pytest.raises(CubanzError, match=message):
            from_bytes(data)
    monkeypatch.setattr("cubanz.methods.saving.modelfile.SIZE_LIMIT", 1_000_000)
    with pytest.raises(CubanzError, match="unpacks to over"):
        from_bytes(zipped(contents | {"big.npy": bytes(2_000_000)}, zipfile.ZIP_DEFLATED))


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def has_free_length(method, name):
    """Whether nothing else in a model fixes this array's length, so that another length is another sound model."""
    committee = (method, name) == ("annz", "state/weights.npy")
    free = ("coverage/balls", "fingerprint/bits", "state/prior/table", "/spectra", "/stars", "/quasars", "/offsets")
    return committee or name.removesuffix(".npy").endswith(free)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_array_is_checked(path):
    contents = members(path)
    for name in (name for name in contents if name.endswith(".npy")):
        array = np.load(io.BytesIO(contents[name]))
        other_type = "f4" if array.dtype == "f2" else "f2"
        must_refuse = [array[None], array.clip(-9, 9).astype(other_type), array.astype(object)]
        if array.dtype == np.int32 and array.size:
            must_refuse.append(array + 1000)
        may_load = [-array, 0 * np.nan_to_num(array)]  # as any other values might
        resized = [array[:-1], array[..., :-1], array[:0], np.concatenate([array, array])]
        resized = [changed for changed in resized if changed.shape != array.shape]
        (may_load if has_free_length(path.stem, name) else must_refuse).extend(resized)
        for changed in must_refuse:
            assert is_refused(zipped(contents | {name: as_npy(changed)})), (name, changed.shape, changed.dtype)
        for changed in may_load:
            is_refused(zipped(contents | {name: as_npy(changed)}))  # asserts that its answers are sound


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


ODD = st.sampled_from(
    [None, True, -1, 0, 1, 17, 600, 2**40, 10**30, 0.5, 1e300, "", "x", "bpz", "star-galaxy", [], [0], [10**9], {}]
)


def json_type(value):
    return float if type(value) is int else type(value)


@settings(max_examples=settings().max_examples * 12)
@given(st.sampled_from(MODELS), st.integers(0, 999), ODD, st.booleans())
def test_fuzzed_descriptions(path, place, value, delete):
    """A value of the wrong type is refused. Any other change is refused, or leaves a model with sound answers."""
    contents = members(path)
    description = json.loads(contents["model.json"])
    places = list(leaves(description))
    tree, key = places[place % len(places)]
    types = {json_type(tree[key]), json_type(value)}
    # Null stands for NaN or an absent part, and settings are converted as a user's are.
    is_setting = any(tree is part for part in (description["settings"], *description["settings"].values()))
    wrong_type = len(types) == 2 and type(None) not in types and not is_setting
    if delete:
        del tree[key]
    else:
        tree[key] = value
    damaged = zipped(contents | {"model.json": json.dumps(description)})
    original = json.loads(contents["model.json"])
    if wrong_type and not delete:
        assert is_refused(damaged)
    elif all(description.get(part) == original.get(part) for part in ("origin", "features")):
        is_refused(damaged)  # asserts that a refusal has a reason, and that answers are sound
    else:
        with suppress(CubanzError):  # a model of other columns or units may refuse this catalogue
            is_refused(damaged)


@settings(max_examples=settings().max_examples * 8)
@given(st.sampled_from(MODELS), st.integers(0, 10**7), st.binary(min_size=1, max_size=4), st.booleans())
def test_fuzzed_bytes_are_refused_or_change_nothing(path, place, noise, near_the_end):
    data = bytearray(path.read_bytes())
    place = len(data) - 1 - place % (2000 if near_the_end else len(data))
    data[place : place + len(noise)] = noise
    try:
        damaged = from_bytes(bytes(data))
    except CubanzError as error:
        assert "not a sound cubanz model" in str(error)
    else:
        assert_same(
            damaged.predict(CATALOG), cubanz.load(path).predict(CATALOG), ["flags", next(iter(damaged.COLUMNS))]
        )


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_hash_is_that_of_the_file_through_saving_and_pickling(path, tmp_path):
    model = cubanz.load(path)
    model.save(tmp_path / "again.cubanz")
    assert (tmp_path / "again.cubanz").read_bytes() == path.read_bytes()
    assert pickle.loads(pickle.dumps(model)).hash == model.hash == hashlib.sha256(path.read_bytes()).hexdigest()


def test_pickles_of_the_first_release_open():
    trained, untrained = pickle.loads((SAVED / "v1" / "models.pickle").read_bytes())
    assert trained.hash == cubanz.load(SAVED / "v1" / "annz.cubanz").hash
    assert_same(trained.predict(CATALOG), Table.read(SAVED / "v1" / "annz.ecsv"), tolerance=2e-3)
    assert (untrained.method, untrained.seed, untrained.settings.committee) == ("cubanz", 3, 2)


def test_an_absent_optional_part_is_none(model, test_set, tmp_path):
    model.save(tmp_path / "m.cubanz")
    contents = members(tmp_path / "m.cubanz")
    description = json.loads(contents["model.json"])
    del description["fingerprint"], description["target"]
    assert_same(
        from_bytes(zipped(contents | {"model.json": json.dumps(description)})).predict(test_set),
        model.predict(test_set),
    )
