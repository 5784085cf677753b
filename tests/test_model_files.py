"""Saved models: old ones open with the same answers, and damaged ones never reach a kernel."""

import hashlib
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from sky import assert_same

import cubanz
from cubanz import CubanzError
from cubanz.methods.estimator import from_bytes
from cubanz.methods.modelfile import FORMAT_VERSION

SAVED = Path(__file__).parent / "models"
MODELS = sorted(SAVED.glob("*/*.cubanz"))
CATALOG = Table.read(SAVED / "galaxies.ecsv")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def refused_or_usable(contents):
    try:
        model = from_bytes(contents)
        with np.errstate(all="ignore"):
            model.info()
            assert len(model.predict(CATALOG)) == len(CATALOG)
    except CubanzError:
        return "refused"
    return "usable"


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
    monkeypatch.setattr("cubanz.methods.modelfile.SIZE_LIMIT", 1_000_000)
    with pytest.raises(CubanzError, match="unpacks to over"):
        from_bytes(zipped(contents | {"big.npy": bytes(2_000_000)}, zipfile.ZIP_DEFLATED))


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_every_array_is_checked(path):
    contents = members(path)
    for name in (name for name in contents if name.endswith(".npy")):
        array = np.load(io.BytesIO(contents[name]))
        changes = [array[None], array.clip(-9, 9).astype("f2"), array.astype(object)]
        changes += [array + 1000] if array.dtype == np.int32 and array.size else []
        for changed in changes:
            assert refused_or_usable(zipped(contents | {name: as_npy(changed)})) == "refused", name
        for changed in (
            array[:-1],
            array[..., :-1],
            array[:0],
            np.concatenate([array, array]),
            -array,
            0 * np.nan_to_num(array),
        ):
            refused_or_usable(zipped(contents | {name: as_npy(np.ascontiguousarray(changed))}))


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


ODD = st.sampled_from(
    [None, True, -1, 0, 1, 17, 600, 2**40, 10**30, 0.5, 1e300, "", "x", "bpz", "star-galaxy", [], [0], [10**9], {}]
)


@settings(max_examples=settings().max_examples * 12)
@given(st.sampled_from(MODELS), st.integers(0, 999), ODD, st.booleans())
def test_fuzzed_descriptions(path, place, value, delete):
    contents = members(path)
    places = list(leaves(description := json.loads(contents["model.json"])))
    tree, key = places[place % len(places)]
    tree[key] = value
    if delete:
        del tree[key]
    assert refused_or_usable(zipped(contents | {"model.json": json.dumps(description)})) in ("refused", "usable")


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


def test_an_absent_optional_part_is_none(model, test_set):
    contents = members(io.BytesIO(model.learnt.contents))
    description = json.loads(contents["model.json"])
    del description["fingerprint"], description["target"]
    assert_same(
        from_bytes(zipped(contents | {"model.json": json.dumps(description)})).predict(test_set),
        model.predict(test_set),
    )
