"""Do two estimates differ by more in some parts of the sky, or with some column? Section 5 of Abdalla et al. (2011)."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._util.columns import as_column
from .._util.threads import slices
from ..catalog.samples.repeats import directions

FALSE_ALARMS = 0.01  # of each test; a report runs several
FEWEST_GALAXIES = 200  # for any test: some 16 in each of the fewest fields
FEWEST_FIELDS = 12  # a jackknife over fewer gives too rough a covariance
FIELDS = 150  # at most, so that each is large enough to be nearly independent of its neighbours
SHELLS = 3  # in redshift, each with a third of the galaxies
MANY_GALAXIES = 10_000  # enough to test twelve groups of some 800 apart
FINEST_LEVEL = 16  # of HEALPix: pixels of 3 arcseconds, smaller than any field
ROWS_AT_ONCE = 65_536  # positions are converted in runs, so that the temporary arrays take only a few megabytes


@dataclass(frozen=True, order=True)
class Finding:
    """A trend in Δz, among galaxies from `z_low` to `z_high`.

    `chance` is the probability of so strong a trend if there is none. `size` is the change in Δz across the range.
    """

    chance: float
    size: float
    z_low: float
    z_high: float

    @property
    def significant(self) -> bool:
        return self.chance < FALSE_ALARMS

    @property
    def sigmas(self) -> float:
        from scipy.stats import norm

        return float(norm.isf(max(self.chance, 1e-300) / 2))


def pixel_numbers(ra: np.ndarray, dec: np.ndarray, nside: int) -> np.ndarray:
    """The nested HEALPix pixel of each position, which is in degrees."""
    from astropy import units
    from astropy_healpix import lonlat_to_healpix

    return np.asarray(lonlat_to_healpix(ra * units.deg, dec * units.deg, nside, order="nested"))


def healpix(ra: np.ndarray, dec: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """Nested pixel numbers at the finest resolution that occupies at most so many, and its nside."""
    level = FINEST_LEVEL
    pixels = np.empty(len(ra), np.int64)
    for rows in slices(len(ra), ROWS_AT_ONCE):
        pixels[rows] = pixel_numbers(ra[rows], dec[rows], 2**level)
    ordered = np.sort(pixels)  # nested numbers stay in order at every coarser level
    while np.count_nonzero(ordered[1:] != ordered[:-1]) >= most and level > 0:
        ordered >>= 2
        level -= 1
    return pixels >> 2 * (FINEST_LEVEL - level), 2**level


def _along_wide_axes(ra: np.ndarray, dec: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """A row of coordinates for each direction in which the `placed` galaxies spread. The others get zeros."""
    places = np.zeros((3, len(ra)))
    for rows in slices(len(ra), ROWS_AT_ONCE):
        known = placed[rows]
        places[:, rows][:, known] = directions(ra[rows][known], dec[rows][known])
    spreads, axes = np.linalg.eigh(np.cov(places[:, placed]))
    wide = spreads > 0.03 * spreads.max()  # a small field has two directions, and a stripe has one
    return np.asarray(axes.T[wide] @ places)


def _ranks(values: np.ndarray, count: int) -> np.ndarray:
    """Which of `count` equally full bins each is in. Unknown values get one more."""
    known = np.isfinite(values)
    edges = np.quantile(values[known], np.arange(1, count) / count) if known.any() else []
    return np.where(known, np.digitize(values, edges), count)


def _split(groups: np.ndarray, values: np.ndarray, parts: int) -> np.ndarray:
    """Each group, cut into equally full parts by these values."""
    order = np.argsort(groups, kind="stable")
    finer = groups * (parts + 1)
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        finer[rows] += _ranks(values[rows], parts)
    return finer


def _regress(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> tuple[float, np.ndarray] | None:
    """The chance that y does not depend on the rows of x, and the slopes. Errors come from leaving out each group."""
    from scipy.stats import f

    groups = np.unique(groups, return_inverse=True)[1]
    count = groups.max(initial=-1) + 1
    size = len(x)
    design = np.vstack([x, np.ones(len(y))])
    if count < FEWEST_FIELDS:
        return None
    squares = np.array([[np.bincount(groups, a * b) for b in design] for a in design]).transpose(2, 0, 1)
    cross = np.array([np.bincount(groups, a * y) for a in design]).T
    slopes = (np.linalg.pinv(squares.sum(axis=0)) @ cross.sum(axis=0))[:size]
    without = (
        np.einsum("gij,gj->gi", np.linalg.pinv(squares.sum(axis=0) - squares), cross.sum(axis=0) - cross)[:, :size]
        - slopes
    )
    wald = slopes @ np.linalg.pinv(without.T @ without * (count - 1) / count) @ slopes
    return float(f.sf(wald * (count - size) / (size * (count - 1)), size, count - size)), slopes


@dataclass
class SkyCheck:
    """`difference` is one redshift estimate less another, for galaxies at redshift `z`. Angles are in degrees.

    Fields differ in their mix of galaxies. So each galaxy is compared only with others of like redshift and like
    `controls` (a magnitude, a colour), and errors come from the scatter between fields, not between galaxies.
    """

    difference: np.ndarray
    z: np.ndarray
    controls: list[np.ndarray] = field(default_factory=list)
    ra: np.ndarray | None = None
    dec: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.difference = as_column(self.difference, "difference")
        rows = len(self.difference)
        self.z = as_column(self.z, "z", rows)
        self.controls = [as_column(control, "each control", rows) for control in self.controls]
        self.ra = None if self.ra is None else as_column(self.ra, "ra", rows)
        self.dec = None if self.dec is None else as_column(self.dec, "dec", rows)

    @cached_property
    def known(self) -> np.ndarray:
        return np.isfinite(self.difference) & np.isfinite(self.z)

    @cached_property
    def placed(self) -> np.ndarray:
        if self.ra is None or self.dec is None:
            return np.zeros(len(self.z), bool)
        return self.known & np.isfinite(self.ra) & (np.abs(self.dec) <= 90)

    @cached_property
    def shell_edges(self) -> np.ndarray:
        return np.quantile(self.z[self.known], np.linspace(0, 1, SHELLS + 1))

    @cached_property
    def shells(self) -> np.ndarray:
        return np.where(self.known, np.digitize(self.z, self.shell_edges[1:-1]), -1)

    @cached_property
    def _strata(self) -> np.ndarray:
        """Each control in turn splits every stratum into equally full parts."""
        strata = _ranks(np.where(self.known, self.z, np.nan), 4 * SHELLS)
        parts = int(np.clip((self.known.sum() / 600) ** (1 / max(len(self.controls), 1)), 1, 8))
        for control in self.controls:
            strata = _split(strata, control, parts)
        return strata

    def _within_strata(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        strata = self._strata[rows]
        return values - (np.bincount(strata, values) / np.bincount(strata).clip(1))[strata]

    @cached_property
    def residual(self) -> np.ndarray:
        """The difference, clipped to its central 96%, less its mean among like galaxies."""
        values = self.difference[self.known].astype(float)
        residual = np.full(len(self.z), np.nan)
        residual[self.known] = self._within_strata(values.clip(*np.percentile(values, [2, 98])), self.known)
        return residual

    def pixels(self, most: int) -> tuple[np.ndarray, int]:
        """Each galaxy's HEALPix pixel, or -1; and the nside."""
        assert self.ra is not None and self.dec is not None
        pixels = np.full(len(self.z), -1)
        pixels[self.placed], nside = healpix(self.ra[self.placed], self.dec[self.placed], most)
        return pixels, nside

    @cached_property
    def _fields(self) -> np.ndarray:
        """Without positions, runs of rows stand in for fields, since catalogues are mostly in order of place."""
        if self.placed.sum() >= FEWEST_GALAXIES:
            return self.pixels(FIELDS)[0]
        return np.arange(len(self.z)) * FIELDS // len(self.z)

    @cached_property
    def _groups(self) -> np.ndarray:
        """An offset in one band moves some kinds of galaxy up and others down, so a large sample is tested in parts."""
        if self.known.sum() < MANY_GALAXIES or not self.controls:
            return self.shells
        groups = _ranks(np.where(self.known, self.z, np.nan), 2 * SHELLS)
        return np.where(self.known, _split(groups, self.controls[-1], 2), -1)

    def _test(self, x: np.ndarray, usable: np.ndarray) -> Finding | None:
        """The strongest group, with its chance corrected for the number of groups."""
        found = []
        for group in np.unique(self._groups[usable]):
            rows = usable & (self._groups == group)
            if rows.sum() < FEWEST_GALAXIES / SHELLS:
                continue
            within = np.array([self._within_strata(plane[rows], rows) for plane in x])
            varies = within.std() > 1e-9 * np.abs(x[:, rows]).max()
            if varies and (fit := _regress(within, self.residual[rows], self._fields[rows])):
                chance, slopes = fit
                size = float(np.ptp(np.percentile(slopes @ x[:, rows], [1, 99])))
                z = self.z[rows]
                found.append(Finding(chance=chance, size=size, z_low=float(z.min()), z_high=float(z.max())))
        if not found:
            return None
        strongest = min(found)
        return replace(strongest, chance=min(strongest.chance * len(found), 1))

    def gradient(self) -> Finding | None:
        """The strongest trend with position, or None if too few galaxies have positions."""
        if self.placed.sum() < FEWEST_GALAXIES or self.ra is None or self.dec is None:
            return None
        along = _along_wide_axes(self.ra, self.dec, self.placed)
        return self._test(along, self.placed) if len(along) else None

    def trend(self, column: np.ndarray) -> Finding | None:
        """The strongest trend with a column such as extinction, or None if it is too short or does not vary."""
        column = as_column(column, "column", len(self.z))
        usable = self.known & np.isfinite(column)
        if usable.sum() < FEWEST_GALAXIES:
            return None
        return self._test(np.clip(column, *np.percentile(column[usable], [0.5, 99.5]), dtype=float)[None], usable)


@dataclass
class SkySection:
    """What a report shows of the checks across the sky.

    Attributes
    ----------
    label : str
        What the check's difference is.
    check : SkyCheck
        The differences and their tests.
    trends : dict of ndarray
        The columns to test for a trend, by name.
    extinction : str or None
        The extinction column's name. With None, the report says that it lacks one.
    counts : dict of ndarray
        For each method, histograms of z_phot: galaxies matched to a cluster, then the others.
    """

    label: str
    check: SkyCheck
    trends: dict[str, np.ndarray]
    extinction: str | None = None
    counts: dict[str, np.ndarray] = field(default_factory=dict)
