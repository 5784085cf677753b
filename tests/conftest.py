import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from sky import galaxies

import cubanz
from cubanz.cli.group import cubanz as command

settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("fuzz", settings.get_profile("quick"), max_examples=250)
settings.load_profile("quick")

NO_DATA = "CUBANZ_DATA is not set, so there are no real catalogues"


def failed_if_skipped(report):
    """With CUBANZ_FORBID_SKIPS, as in CI, only the lack of real catalogues may skip a test."""
    skipped = report.skipped and not hasattr(report, "wasxfail")  # an expected failure has run
    if os.environ.get("CUBANZ_FORBID_SKIPS") and skipped and NO_DATA not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"CUBANZ_FORBID_SKIPS is set, but this was skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped((yield))


@pytest.fixture(scope="session")
def data():
    """The folder of real catalogues."""
    if not os.environ.get("CUBANZ_DATA"):
        pytest.skip(NO_DATA)
    return Path(os.environ["CUBANZ_DATA"])


@pytest.fixture(scope="session")
def model():
    return cubanz.CuBANz(simulate=False).fit(galaxies(3000, seed=1))


@pytest.fixture
def test_set():
    return galaxies(1500, seed=2)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def files(model, test_set, run):
    """A model and a catalogue, in the folder where commands run."""
    model.save("m.cubanz")
    test_set.write("test.fits")


@pytest.fixture
def notes(caplog):
    caplog.set_level("INFO", "cubanz")
    return caplog


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    from cubanz.workflows.demo import run_demo

    run_demo(folder := tmp_path_factory.mktemp("demo"))
    return folder
