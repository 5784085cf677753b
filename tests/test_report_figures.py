"""A report's figures: their PDFs, labels and errors."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sky import galaxies

import cubanz
from cubanz.assess import binned, figures
from cubanz.assess.page import Page
from cubanz.assess.study import Study
from cubanz.workflows.run import _title


def write(path, *names):
    page = Page("title")
    for name in names:
        (figure := Figure((1, 1))).text(0, 0, "z")
        page.figure(name, figure)
    page.write(path)


def test_a_report_replaces_only_its_own_figures(tmp_path):
    write(tmp_path / "a #1.html", "scatter", "pairs")
    folder = tmp_path / "a #1_figures"
    content = (folder / "pairs.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content
    assert 'href="a%20%231_figures/pairs.pdf"' in (tmp_path / "a #1.html").read_text(encoding="utf-8")
    (folder / "binned.pdf").write_bytes(content)
    write(tmp_path / "a #1.html", "scatter")
    assert {path.name for path in folder.iterdir()} == {"scatter.pdf", "binned.pdf"}
    with pytest.raises(cubanz.CubanzError, match="is not a report's figure"):
        write(tmp_path / "a #1.html", "binned")
    assert (folder / "binned.pdf").read_bytes() == content


def test_a_file_in_the_way_is_found_before_training(tmp_path):
    (tmp_path / "report_figures").write_text("mine")
    with pytest.raises(cubanz.CubanzError, match="that is a file"):
        cubanz.compare(galaxies(100), galaxies(50, 2), tmp_path, methods="annz")
    with pytest.raises(cubanz.CubanzError, match="that is a file"):
        cubanz.run(galaxies(100), report=tmp_path / "report.html", save_model=tmp_path / "m.cubanz")
    assert not list(tmp_path.glob("*.cubanz"))


def test_scatter_panels_share_a_scale_and_only_our_versions_are_so_called():
    z = np.linspace(0.1, 0.9, 400)
    study = Study(z)
    study.add("bpz", z, facts={"built_in": True})
    study.add("zebra", np.where(z < 0.5, 2, z))
    ours, theirs, _ = figures.density_figure(study).axes
    assert (ours.get_title(), theirs.get_title()) == ("bpz (our version)", "zebra")
    assert ours.collections[0].get_clim() == theirs.collections[0].get_clim()
    assert "outliers 50.00%" in theirs.texts[0].get_text()
    ends, upper = ours.lines[-1].get_data()
    np.testing.assert_allclose((upper - ends) / (1 + ends), 0.15)


def test_binned_errors_are_the_scatter_between_samples_and_repeats_count_once():
    rng = np.random.default_rng(0)
    z = rng.uniform(0.2, 0.8, 500)
    samples = z + rng.normal(0, 0.03, (200, 500))
    found = [binned.binned_statistics(z, sample, [0, 1]) for sample in samples]
    errors = binned.binned_errors(np.tile(z, 4), np.tile(samples[0], 4), [0, 1], np.tile(np.arange(500), 4))
    for name in ("sigma_z", "sigma_68", "bias"):
        assert errors[name][0] == pytest.approx(np.std([each[name] for each in found]), rel=0.3)


def test_a_folders_report_has_its_name(tmp_path):
    assert _title([tmp_path]) == tmp_path.name and _title([tmp_path / "a.fits"]) == _title([]) == ""
