"""Tells the columns that measure an object's image from those about its spectrum, its place or its observation.

Stars and galaxies are targeted on different plates and fields, so such columns give a training set's classes away.
"""

import re
from contextlib import closing

import numpy as np

from ..._util.identifiers import IDS, POSITIONS
from ...errors import CubanzError
from ...io.files import reading
from ...io.source import Source
from ...io.values import as_floats
from ..conventions import ESTIMATES, EXTINCTIONS, REDSHIFT_WARNINGS, REDSHIFTS

# Regular expressions, each for one whole word of a name.
SPECTRUM = r"\w*redshift\w*|spec(tro\w*|z|obj\w*)?|z?noqso|cz|rv|vel(disp\w*|ocity)?|vdisp\w*|snmedian\w*|deltachi2"
SPECTRUM += r"|rchi2\w*|tsnr2|elodie\w*|wcoverage|wave(min|max)"
OBSERVATION = r"plate\w*|\w*mjd\w*|jd|date|epoch|(exp)?time|tai|(re)?run|camcol|field|tile|tract|patch|brick|visit"
OBSERVATION += r"|airmass|seeing|psf(size|width|fwhm)|\w*depth|maglim|lim|sky|nobs|zp|zeropoint"
PLACE = r"ra|decl?|(ra|dec?)(err|mean|stack|deg|j2000)|j2000|icrs|[ge]l(on|at)|rowc|colc|c[xy]|[xy](win|peak|pos|focal)"
PLACE += r"|healpix|hpix|extinction|ebv|transmission"
BOOKKEEPING = r"id|\w*(obj|object|fiber|target|source|htm)id|index|flags?|weight|random"
NOT_MEASURED = re.compile("|".join((SPECTRUM, OBSERVATION, PLACE, BOOKKEEPING)))
# Whole names. HSC's a_g is an extinction, while SExtractor's A_IMAGE is a size.
NOT_MEASURED_NAMES = re.compile(r"[xy](_image|_world)?|l|a_[ugrizy]|sn_?median.*|psf_?(fwhm|width|size).*")
USUAL_NAMES = {
    name for group in (*IDS, *POSITIONS, REDSHIFTS, REDSHIFT_WARNINGS, ESTIMATES, EXTINCTIONS) for name in group
}
IMAGE_WORDS = re.compile("mag|flux|area|npix|rad|psf|model|petro|kron|aper", re.IGNORECASE)
LETTER_Z = re.compile(r"^[zZ]|(?<=[_.])[zZ](?![a-zA-Z])|(?<=[a-z])Z(?![a-z])")  # as in zErr, best_z and bestZ
LEAST_MAGNITUDE = 8  # and above nearly every redshift
BAND_RATIO = 5  # in flux: a typical colour between r and y is under 1.75 mag
BAND_CORRELATION = 0.8  # neighbouring bands' fluxes are closer than this, and a flux and a redshift are not


def _first_values(source: Source, name: str) -> np.ndarray | None:
    """A column's first numbers. None if it holds anything but one number in each row."""
    if source.fields[name].width:
        return None
    try:
        with reading(source.label), closing(source.chunks([name])) as chunks:
            return as_floats(next(chunks)[name], name, np.float64)
    except CubanzError:
        return None


def _words(name: str) -> list[str]:
    """Split at punctuation, and again where a capital follows a small letter."""
    return re.findall(r"[a-z0-9]+", f"{name} {re.sub('(?<=[a-z])(?=[A-Z])', ' ', name)}".lower())


def _are_magnitudes(values: np.ndarray) -> bool:
    known = values[np.abs(values) < 99]
    return len(known) > 0 and bool(np.median(known) > LEAST_MAGNITUDE)


def _follows(values: np.ndarray, band: np.ndarray) -> bool:
    """Whether these values rise with a band's and are of their size, as the next band's are."""
    from scipy.stats import spearmanr

    both = np.isfinite(values) & np.isfinite(band)
    values = values[both]
    band = band[both]
    if not (both.any() and np.ptp(values) and np.ptp(band)):
        return False
    alike = np.median(np.abs(band)) / BAND_RATIO < np.median(np.abs(values)) < np.median(np.abs(band)) * BAND_RATIO
    return bool(alike and spearmanr(values, band).statistic > BAND_CORRELATION)


def _is_band(letter: str, columns: dict[str, np.ndarray]) -> bool:
    """Whether the column z is a band and no redshift, or y a band and no position."""
    if letter == "z" and _are_magnitudes(columns[letter]):
        return True
    return any(_follows(columns[letter], columns[band]) for band in "ri" if band in columns)


def _is_measurement(name: str, columns: dict[str, np.ndarray]) -> bool:
    """`columns` has the first values of every numeric column, by its name in lower case."""
    lower = name.lower()
    if lower in ("z", "y"):
        return _is_band(lower, columns)
    if lower == "b" and "l" in columns:  # Galactic latitude
        return False
    if lower in USUAL_NAMES or NOT_MEASURED_NAMES.fullmatch(lower) or any(map(NOT_MEASURED.fullmatch, _words(name))):
        return False
    if IMAGE_WORDS.search(name):
        return True
    if re.fullmatch("z_?err(or)?", lower) and "z" in columns:
        return _is_band("z", columns)
    if LETTER_Z.search(name):  # the z band has its like in another band, and a redshift has none
        return any(LETTER_Z.sub(band, name, count=1).lower() in columns for band in "gri")
    known = columns[lower][np.isfinite(columns[lower])]
    codes = len(known) > 0 and (known == np.rint(known)).all()  # whole numbers count, label or classify
    return not codes


def measurement_columns(source: Source, taken: list[str]) -> tuple[list[str], list[str]]:
    """The numeric columns that measure the object, and the other numeric ones. Neither has any of `taken`."""
    names = [name for name in source.names if name not in taken and (name != "col1" or source.headerless)]
    numeric = {name: values for name in names if (values := _first_values(source, name)) is not None}
    columns = {name.lower(): values for name, values in numeric.items()}
    measured = [name for name in numeric if _is_measurement(name, columns)]
    return measured, [name for name in numeric if name not in measured]
