"""The PDF files of a report's figures. Those of report.html are in report_figures/, beside it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .._util.atomic import PathName, check_outputs, make_folder, whole_file
from ..errors import CubanzError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What any report may write, so that a file in the way is found before the training.
NAMES = (
    "samples", "scatter", "binned", "magnitude", "pairs", "calibration", "stacked", "by_size", "by_magnitude",
    "sky", "trends", "matched", "overview", "redshifts", "coverage", "maps", "extra_1",
)  # fmt: skip
RASTER_DPI = 300  # of the dense layers: what journals ask for
TRUETYPE = 42  # matplotlib's default, Type 3, is refused by many journals


def figure_path(report: PathName, name: str) -> Path:
    """Where the report's figure of this name goes."""
    page = Path(report).expanduser()
    return page.parent / f"{page.stem}_figures" / f"{name}.pdf"


def _creator(path: Path) -> str:
    """Marks a file as a report's. It holds the file's name, so that a copy under another name is the user's."""
    return f"cubanz report: {path.name}"


def _is_ours(path: Path) -> bool:
    mark = f"/Creator ({_creator(path)})".encode(errors="replace")
    return path.is_file() and not path.is_symlink() and mark in path.read_bytes()


def check_report(report: PathName, names: Iterable[str] = NAMES) -> None:
    """Raises CubanzError unless the page can be written, and its figures would replace only a report's figures."""
    check_outputs([report])
    for path in (figure_path(report, name) for name in names):
        if path.parent.is_dir():
            check_outputs([path])
        elif path.parent.exists():
            raise CubanzError(f"The report's figures go in a folder {path.parent}, but that is a file. Move it.")
        if path.exists() and not _is_ours(path):
            raise CubanzError(f"{path} is not a report's figure, and would be overwritten. Move it.")


def write_figures(report: PathName, figures: Mapping[str, "Figure"]) -> None:
    """Writes each figure under its name, and removes those of an earlier report that this one lacks."""
    from matplotlib import rc_context

    check_report(report, figures)
    paths = {figure_path(report, name): figure for name, figure in figures.items()}
    for path, figure in paths.items():
        make_folder(path.parent)
        with whole_file(path) as draft, rc_context({"pdf.fonttype": TRUETYPE}):
            metadata = {"Creator": _creator(path), "CreationDate": None}
            figure.savefig(draft, format="pdf", dpi=RASTER_DPI, metadata=metadata)
    for path in figure_path(report, "any").parent.glob("*.pdf"):
        if path not in paths and _is_ours(path):
            path.unlink()
