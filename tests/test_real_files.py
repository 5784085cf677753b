"""Archive files in CUBANZ_DATA/formats, against the readings in its expected.json."""

import json

import numpy as np
import pytest

from cubanz.catalog.describe import describe_catalog
from cubanz.catalog.options import ColumnOptions
from cubanz.catalog.samples.sample import read_sample

FILES = [
    "sdss_skyserver.csv", "vizier_zfourge.tsv", "vizier_sdss12.vot", "ipac_wise_2mass.tbl", "sextractor_udf.cat",
    "legacy_sweep.fits", "annz2_boss.csv", "annz_sdss_train.dat", "annz_sdss_test.dat", "lephare_cosmos.fits",
    "sdss_vector_columns.fits", "rubin_dc2_object.pq", "kids_dr4.csv",
]  # fmt: skip


@pytest.mark.parametrize("name", FILES)
def test_archive_file(data, name):
    expected = json.loads((data / "formats/expected.json").read_text())["files"][name]
    path, options = data / "formats" / name, {"unit": "erg/s/cm2/Hz"} if "cosmos" in name else {}
    found = describe_catalog(path, **options)

    def column(entry, key):
        label = f"col{entry[key]}" if isinstance(entry[key], int) else entry[key]
        return f"{label}[{entry['index']}]" if "index" in entry else label

    bands = [entry for entry in expected["bands"] if entry["band"] not in found["empty_bands"]]
    assert found["rows"] == expected["rows"]
    assert found["values"] == [column(entry, "value") for entry in bands]
    assert found["errors"] == [column(entry, "error") for entry in bands if entry["error"]]
    assert found["redshift"] == (expected["redshift"] and column(expected, "redshift"))
    assert found["id"] == list(filter(None, np.atleast_1d(expected["id"])))
    assert found["position"] == list(filter(None, [expected["ra"], expected["dec"]]))

    # The expected magnitudes are as written, so SDSS's are not inverted here.
    options |= {"unit": "AB"} if found["unit"] == ["SDSS asinh magnitudes"] else {}
    first = read_sample(path, ColumnOptions.of(options)).photometry.magnitudes()[:, 0]
    magnitudes = expected.get("first_row_ab_dereddened", expected["first_row_ab"])
    np.testing.assert_allclose(first, np.array([magnitudes[entry["band"]] for entry in bands], float), atol=1e-3)
