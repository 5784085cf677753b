import lsdb
import pytest
from astropy.table import Table, vstack
from sky import galaxies

import cubanz


@pytest.mark.parametrize("given", ["surveys/toy", "surveys/toy/toy", "surveys"])
def test_a_collection_gives_each_galaxy_once(model, tmp_path, given):
    table = galaxies(400)
    catalog = lsdb.from_dataframe(table.to_pandas(), catalog_name="toy", partition_rows=100, margin_threshold=3600)
    catalog.write_catalog(tmp_path / "surveys/toy")
    assert len(lsdb.open_catalog(tmp_path / "surveys/toy").margin.compute()) > 0
    assert not cubanz.predict_files(model, tmp_path / given, tmp_path / "out").failed
    found = vstack([Table.read(path) for path in (tmp_path / "out").rglob("*.parquet")])
    assert sorted(found["id"]) == sorted(table["id"])
