"""The time and memory of `cubanz compare`, beside FlexZBoost's training or GPz's prediction."""

import argparse
import base64
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import common
import peers
from common import timed

ROWS = 1_500_000
FIGURE = Path(__file__).parents[1] / "docs/stripe82.png"


def compare(name: str, folder: Path, *more: object, cores: int) -> tuple[float, float]:
    data = common.data_folder()
    paths = (data / f"catalogues/{name}_{part}.fits" for part in ("train", "test"))
    options = ["-o", folder, "--filters", "sdss", "--set", f"hyperz-bc.templates={data / 'sed/bc03_8x50.fits'}"]
    return common.process("-m", "cubanz", "-q", "compare", *paths, *options, *more, cores=cores)


def save_scatter(folder: Path) -> None:
    """Copies z_phot against z_spec from the report in this folder to the manual."""
    page = next(folder.glob("*.html")).read_text()
    (figure,) = (part for part in page.split("<figure>") if "/scatter.pdf" in part)
    FIGURE.write_bytes(base64.b64decode(re.findall(r'base64,([^"]+)', figure)[0]))


def study(folder: Path) -> Iterator[list[str]]:
    fit = peers.load_rail("flexzboost")
    for name in ("stripe82", "twoslaq"):
        ours, theirs = (
            compare(name, folder, cores=1)[0],
            timed(lambda n=name: fit(common.catalogue(f"{n}_train")), 1)[0],
        )
        yield [f"{name}, one core", f"{ours:.0f} s", f"FlexZBoost trains in {theirs:.0f} s"]


def survey(folder: Path) -> Iterator[list[str]]:
    large = common.enlarged(common.catalogue("stripe82_test"), ROWS)
    large.write(folder / "large.fits")
    without = compare("stripe82", folder, cores=2)[0]
    save_scatter(folder)
    whole, megabytes = compare("stripe82", folder, "--catalog", folder / "large.fits", cores=2)
    gpz = peers.load_rail("gpz")(common.catalogue("stripe82_train"))
    ours = f"{whole - without:.0f} s more ({whole:.0f} s in all), {megabytes:.0f} MB"
    yield ["--catalog of 1.5 million, two cores", ours, f"GPz predicts in {timed(lambda: gpz(large), 1)[0]:.0f} s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["study", "survey"])
    with tempfile.TemporaryDirectory() as name:
        rows = {"study": study, "survey": survey}[parser.parse_args().part](Path(name))
        common.print_table(["run", "cubanz compare", "on one core"], rows)
