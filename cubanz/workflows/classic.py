"""The files of the original CuBANz program: section 6 of Samui & Samui Pal (2017)."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._util.atomic import PathName, check_outputs, whole_file
from .._util.messages import log
from ..assess.metrics import Scores
from ..catalog.options import ColumnOptions
from ..errors import CubanzError
from ..io.files import open_source
from ..io.source import Chunk, Field, Source
from ..io.values import as_floats
from ..io.writers import HeaderlessWriter, table_writer
from ..methods.estimator import create
from ..methods.prediction import Prediction

LOG_NAME = "cnn_out.log"
# What the original program writes for a galaxy that matches no cluster.
NO_CLUSTER = -10
NO_SIMILARITY = 100
ORDER = "the training set, the test set, the test output, the catalogue and the catalogue's output"
FIELDS = dict.fromkeys(
    (
        "serial",
        "z_spec",
        "z_cluster",
        "z_cluster_err",
        "mu",
        "tag",
        "n_clusters",
        "z_whole",
        "z_whole_err",
        "z_phot",
        "z_phot_err",
    ),
    Field(),
)


def _five_paths(listing: Path) -> list[Path]:
    """The five paths that `listing` names, and the log's path.

    They are relative to the listing's folder, or to the current folder if only that holds the training set.
    """
    try:
        text = listing.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise CubanzError(f"Cannot read {listing}: {error.strerror}. It must name {ORDER}.") from error
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    names = lines if len(lines) == 5 else text.split()
    if len(names) != 5 or "\0" in text:
        raise CubanzError(
            f"{listing} has {len(lines)} names. As plain text, it must have five, one to a line: {ORDER}."
        )
    folder = Path() if Path(names[0]).exists() and not (listing.parent / names[0]).exists() else listing.parent
    return [folder / Path(name).expanduser() for name in (*names, LOG_NAME)]


def _by_position(path: Path, columns: Callable[[int], bool], wanted: str) -> Source:
    source = open_source(path)
    if not columns(len(source.names)):
        raise CubanzError(f"{path} has {len(source.names)} columns, but must have {wanted}.")
    source.headerless = True
    return source


@contextmanager
def _recording() -> Iterator[io.StringIO]:
    """Keeps every note, whether or not it is shown."""
    text = io.StringIO()
    handler = logging.StreamHandler(text)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield text
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _papers_columns(result: Chunk, first: int, truth: str | None, colours: int) -> Chunk:
    """The original program's columns. `first` is the first row's serial number, and `truth` names any redshift."""
    matched = result["n_clusters"] > 0
    columns = {"serial": first + np.arange(len(matched))}
    columns |= {"z_spec": as_floats(result[truth], truth, np.float64)} if truth else {}
    columns |= {name: np.where(matched, result[name], NO_CLUSTER) for name in ("z_cluster", "z_cluster_err")}
    columns |= {"mu": np.where(matched, result["mu_min"] * colours, NO_SIMILARITY), "tag": np.where(matched, 1, -1)}
    return columns | {name: result[name] for name in ("n_clusters", "z_whole", "z_whole_err", "z_phot", "z_phot_err")}


def run_classic(listing: PathName, threads: int | None = None, **settings: Any) -> Scores:
    """Writes both outputs and the log, or none of them. Returns the scores on the test set."""
    model = create("published", **settings)
    train_path, test_path, test_out, catalog_path, catalog_out, log_path = _five_paths(Path(listing))
    check_outputs([test_out, catalog_out, log_path], [listing, train_path, test_path, catalog_path])
    train = _by_position(train_path, lambda count: count % 2 == 1, "N magnitudes, N errors and a redshift")
    count = len(train.names) // 2
    test = _by_position(test_path, lambda n: n == 2 * count + 1, f"{2 * count + 1}, as the training set has")
    catalog = _by_position(
        catalog_path, lambda n: n // 2 == count, f"{2 * count}: the training set's without the redshift"
    )
    with _recording() as notes, ExitStack() as outputs:
        log_draft = outputs.enter_context(whole_file(log_path))
        model.fit(train, threads=threads, redshift=train.names[-1])
        for name, value in model.info().items():
            notes.write(f"{name}: {value}\n")
        colours = len(model.bands) * (len(model.bands) - 1) // 2
        for source, path, truth in ((test, test_out, test.names[-1]), (catalog, catalog_out, None)):
            prediction = Prediction(model, source, [truth] if truth else [], ColumnOptions())
            write = outputs.enter_context(table_writer(path, FIELDS, {}, HeaderlessWriter))
            for result, _ in prediction.pieces(threads):
                write(_papers_columns(result, prediction.counts.rows - len(result["z_phot"]) + 1, truth, colours))
            log.info("%s", prediction.counts.summary(path, model.FLAGS))
        scores = model.evaluate(test, threads=threads, redshift=test.names[-1])
        log_draft.write_text(f"{notes.getvalue()}test set: {scores}\n", encoding="utf-8")
    return scores
