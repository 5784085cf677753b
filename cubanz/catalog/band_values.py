"""Turns one band's columns into fluxes and errors in nJy, as its `BandColumns` say."""

import numpy as np

from ..io.source import Chunk
from ..io.values import as_floats
from ..kernels.loader import kernels
from ..photometry import AB_ZERO_POINT, MAG_PER_LOG, SENTINELS
from .band_columns import BandColumns

# A correction for dust multiplies a flux. One outside -0.75 to 10 mag comes of a sentinel in the dust column.
LEAST_DUST_GAIN = 0.5
MOST_DUST_GAIN = 1e4
UNDETECTED_MAGNITUDE = 99  # as the kernel knows it
FAINTEST_MAGNITUDE = 50  # beyond this the kernel sees a sentinel
COLOUR_SENTINELS = (9.99, 9.999, 99, 99.9, 99.99, 99.999, 999, 9999)  # with either sign
# A clipped flux is a thousandth of its noise or less, so a true error of its magnitude is above any sentinel near 99.
LEAST_CLIPPED_ERROR = 100


def _numbers(band: BandColumns, chunk: Chunk, name: str) -> np.ndarray:
    """The band's values in a column. They may be the chunk's own array."""
    column = chunk[name]
    if band.index is not None and column.ndim > 1:
        column = column.reshape(len(column), -1)[:, band.index]
    return as_floats(column, name, np.float64 if band.unit.njy else np.float32)


def _among(values: np.ndarray, markers: tuple[float, ...]) -> np.ndarray:
    """Which values are markers. Single precision finds a marker however the file stored it."""
    with np.errstate(over="ignore"):
        found = np.isin(values.astype(np.float32, copy=False), np.array(markers, np.float32))
    return found | np.isnan(values) if np.isnan(markers).any() else found


def _values(band: BandColumns, chunk: Chunk) -> np.ndarray:
    """The band's magnitudes or fluxes, rebuilt from any colours."""
    values = _numbers(band, chunk, band.value)
    if not band.colours:
        return values
    total = values.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        for name, sign in band.colours:
            colour = _numbers(band, chunk, name)
            total += sign * np.where(_among(np.abs(colour), COLOUR_SENTINELS), np.nan, colour)
        # A colour made from a magnitude of 99 gives it back, but for rounding.
        return np.where(np.abs(total - UNDETECTED_MAGNITUDE) < 0.01, UNDETECTED_MAGNITUDE, total).astype(values.dtype)


def _errors(band: BandColumns, chunk: Chunk, name: str) -> np.ndarray:
    """The band's errors, in the unit of its values."""
    stated = _numbers(band, chunk, name)
    if band.inverse_variance:
        with np.errstate(divide="ignore", invalid="ignore"):
            stated = 1 / np.sqrt(stated)
    return stated * (band.error_njy / band.unit.njy) if band.error_njy not in (0, band.unit.njy) else stated


def _in_njy(band: BandColumns, values: np.ndarray) -> np.ndarray:
    """Positive fluxes for limits in the band's unit, and NaN for whatever is no limit."""
    flux, error = np.empty((2, len(values)), np.float32)
    if len(values):
        _settle(band, values, None, flux, error, np.zeros(len(kernels.VALUE_KINDS), np.int64))
    return np.where(flux > 0, flux, np.nan)


def _settle(
    band: BandColumns,
    values: np.ndarray,
    stated: np.ndarray | None,
    flux: np.ndarray,
    error: np.ndarray,
    counts: np.ndarray,
) -> None:
    unit = band.unit
    if unit.njy:
        kernels.settle_fluxes(values, stated, unit.njy, band.floor, flux, error, counts)
    else:
        kernels.settle_magnitudes(values, stated, unit.to_ab, unit.softening, flux, error, counts)


def _replaced(values: np.ndarray, rows: np.ndarray, by: float) -> np.ndarray:
    values = values.copy()
    values[rows] = by
    return values


def _undetected(
    band: BandColumns, values: np.ndarray, stated: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """The rows that each of the band's markers calls undetected, with their errors in nJy where it gives any."""
    found: list[tuple[np.ndarray, np.ndarray | None]] = []
    if band.undetected:
        rows = np.flatnonzero(_among(values, band.undetected))
        found.append((rows, _in_njy(band, stated[rows]) if band.unit.njy and stated is not None else None))
    if band.undetected_above < FAINTEST_MAGNITUDE and (rows := np.flatnonzero(values > band.undetected_above)).size:
        rows = rows[values[rows] < FAINTEST_MAGNITUDE]
        errors = np.full(len(rows), np.nan) if stated is None else stated[rows].astype(np.float64)
        noise = errors / MAG_PER_LOG * 10 ** (0.4 * (AB_ZERO_POINT - band.unit.to_ab - values[rows]))
        found.append((rows, np.where((errors > LEAST_CLIPPED_ERROR) & (noise < 1e15), noise, np.nan)))
    if stated is not None and (band.null_error_is_limit or band.negative_error_is_limit):
        rows = np.flatnonzero(~(stated >= 0))
        rows = rows[np.where(np.isnan(stated[rows]), band.null_error_is_limit, band.negative_error_is_limit)]
        if band.undetected:
            rows = rows[~_among(values[rows], band.undetected)]
        noise = _in_njy(band, values[rows]) / band.limit_sigma
        found.append((rows[noise > 0], noise[noise > 0]))
    return [(rows, noise) for rows, noise in found if rows.size]


def read_band(
    band: BandColumns, chunk: Chunk, use_errors: bool, flux: np.ndarray, error: np.ndarray, counts: np.ndarray
) -> None:
    """Fills one band's `flux` and `error`, and adds to its `counts` of each of the kernel's VALUE_KINDS."""
    values = _values(band, chunk)
    if band.unobserved:
        values = _replaced(values, _among(values, band.unobserved), SENTINELS[0])
    if not band.unit.njy and band.floor > 0:
        values = _replaced(values, values < band.floor, SENTINELS[0])
    judged = use_errors or band.inverse_variance  # whether a bad error makes its value unobserved
    marks_limits = band.null_error_is_limit or band.negative_error_is_limit
    stated = _errors(band, chunk, band.error) if band.error and (judged or marks_limits) else None
    undetected = _undetected(band, values, stated)
    for rows, noise in undetected:
        values = _replaced(values, rows, 0 if band.unit.njy else UNDETECTED_MAGNITUDE)
        if stated is not None and noise is not None:
            stated = _replaced(stated, rows, 1)  # any error that the kernel accepts; the true one follows
    _settle(band, values, stated if judged else None, flux, error, counts)
    for rows, noise in undetected:
        if noise is not None:
            error[rows] = noise
    if band.limit is not None and use_errors:
        _take_limits(band, chunk, np.flatnonzero(flux == 0), error)
    if band.offset:
        flux *= 10 ** (-0.4 * band.offset)
        error *= 10 ** (-0.4 * band.offset)
    if band.dust:
        with np.errstate(all="ignore"):
            dust = _numbers(band, chunk, band.dust)
            gain = np.exp(dust * (band.dust_scale / MAG_PER_LOG)) if band.dust_scale else 1 / dust
            gain = np.where((gain > LEAST_DUST_GAIN) & (gain < MOST_DUST_GAIN), gain, np.nan).astype(np.float32)
        counts[kernels.VALUE_KINDS.index("sentinel")] += np.count_nonzero(np.isnan(gain) & ~np.isnan(flux))
        flux *= gain
        error *= gain


def _take_limits(band: BandColumns, chunk: Chunk, rows: np.ndarray, error: np.ndarray) -> None:
    """Gives these undetected rows the errors that the band's `limit` implies, where it holds one."""
    if isinstance(band.limit, str):
        limits = _numbers(band, chunk, band.limit)[rows]
    else:
        limits = np.full(len(rows), band.limit, np.float64 if band.unit.njy else np.float32)
    noise = _in_njy(band, limits) / band.limit_sigma
    error[rows] = np.where(noise > 0, noise, error[rows])
