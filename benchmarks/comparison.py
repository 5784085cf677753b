"""The time and memory of `cubanz compare`, beside FlexZBoost's training and GPz's prediction."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import common
import peers
from common import timed

ROWS = 1_500_000


def measurements(folder: Path) -> Iterator[list[str]]:
    data, seconds = common.data_folder(), {}
    options = ["-o", folder, "--filters", "sdss", "--set", f"hyperz-bc.templates={data / 'sed/bc03_8x50.fits'}"]

    def compare(name: str, *more: object, cores: int) -> tuple[float, float]:
        paths = (data / f"catalogues/{name}_{part}.fits" for part in ("train", "test"))
        return common.process("-m", "cubanz", "-q", "compare", *paths, *options, *more, cores=cores)

    for name in ("stripe82", "twoslaq"):
        seconds[name] = compare(name, cores=1)[0]
        fit = peers.load_rail("flexzboost")
        theirs = timed(lambda n=name, f=fit: f(common.catalogue(f"{n}_train")), 1)[0]
        yield [f"{name}, one core", f"{seconds[name]:.0f} s", f"FlexZBoost trains in {theirs:.0f} s"]
    large = common.enlarged(common.catalogue("stripe82_test"), ROWS)
    large.write(folder / "large.fits")
    without, (whole, megabytes) = (
        compare("stripe82", cores=2)[0],
        compare("stripe82", "--catalog", folder / "large.fits", cores=2),
    )
    gpz = peers.load_rail("gpz")(common.catalogue("stripe82_train"))
    ours = f"{whole - without:.0f} s more ({whole:.0f} s in all), {megabytes:.0f} MB"
    yield ["--catalog of 1.5 million, two cores", ours, f"GPz predicts in {timed(lambda: gpz(large), 1)[0]:.0f} s"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        common.print_table(["run", "cubanz compare", "on one core"], measurements(Path(name)))
