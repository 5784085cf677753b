"""A damaged catalogue gives a result or a CubanzError, and never anything else."""

import contextlib
import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sky import galaxies

from cubanz import CubanzError
from cubanz.io.writers import write_table

NOISE = st.one_of(
    st.binary(max_size=3), st.sampled_from([b"\n", b'"', b"#", b",", b" ", b"-", b"9", b"99999999", b"\r", b"|", b"'"])
)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("samples"), galaxies(6)
    table["name"] = list("abcdef")
    for kind in ("fits", "csv", "ecsv", "parquet"):
        write_table(table, folder / f"a.{kind}")
    for kind in ("ascii.basic", "ascii.commented_header", "ascii.ipac", "votable"):
        table.write(folder / kind, format=kind)
    return [path.read_bytes() for path in sorted(folder.iterdir())]


@settings(max_examples=settings().max_examples * 12)
@given(
    st.integers(0, 7),
    st.lists(st.tuples(st.integers(0, 10**6), NOISE, st.booleans()), min_size=1, max_size=3),
    st.booleans(),
)
def test_damage(model, samples, tmp_path, which, edits, zipped):
    data = bytearray(samples[which])
    for place, noise, insert in edits:
        place = (2880 + place % 2880 if data.startswith(b"SIMPLE") else place) % len(data)
        data[place : place + (0 if insert else len(noise))] = noise
    (tmp_path / "a").write_bytes(gzip.compress(data) if zipped else data)
    with contextlib.suppress(CubanzError):
        result = model.predict(tmp_path / "a", keep="name")
        assert all(row["flags"] & 1 or row["z_phot"] >= 0 for row in result)
