"""The records that say how a catalogue's photometry is read, whether cubanz or a layout file decided it."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

from ..errors import CubanzError
from .options import ColumnOptions
from .units import Unit


class AmbiguousPhotometryError(CubanzError):
    """A catalogue has several sets of photometry. `choices` are the patterns of values that select each."""

    def __init__(self, message: str, choices: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.choices = choices


@dataclass(frozen=True)
class BandColumns:
    """How one band is read.

    Without any marker, a magnitude of 99 is undetected, and a blank, -99, -999, -9999 or a magnitude outside 0 to 50
    is unobserved. So is a value whose error is not a positive number.
    """

    value: str
    unit: Unit
    error: str | None = None
    index: int | None = None  # the band's element, if its columns are vectors
    inverse_variance: bool = False  # whether the error column holds one
    error_njy: float = 0  # the unit of a flux's error, or 0 if it is the value's
    # The magnitude is `value` plus each of these columns times its sign, which is 1 or -1.
    colours: tuple[tuple[str, int], ...] = ()
    offset: float = 0  # magnitudes added to correct the zero point
    filter: str = ""  # a filter's name or a curve's path, or empty if unknown
    dust: str | None = None  # the column that corrects for Galactic extinction
    dust_scale: float = 1  # magnitudes for each unit of the dust column, or 0 for a transmission
    # What puts the band, as read, on the AB system. Unlike `offset`, it is applied only to compare two systems.
    ab_offset: float = 0

    # Markers are compared with the value as the catalogue has it.
    undetected: tuple[float, ...] = ()
    unobserved: tuple[float, ...] = ()
    floor: float = -inf  # a value below this is unobserved
    # A magnitude between this and 50 stands for a clipped flux, and is undetected. DES writes 37.5 less the extinction.
    undetected_above: float = inf
    # A column of limits, or one limit for all rows, in the value's unit. It gives an undetected band its error.
    limit: str | float | None = None
    limit_sigma: float = 1  # how many standard deviations `limit` and the upper limits below stand for
    null_error_is_limit: bool = False  # a value with a blank error is an upper limit, as in WISE and 2MASS
    negative_error_is_limit: bool = False  # a positive value with a negative error is one, as in Le PHARE

    @property
    def names(self) -> list[str]:
        """The columns that the band is read from."""
        colours = (name for name, _ in self.colours)
        return [name for name in (self.value, *colours, self.error, self.limit, self.dust) if isinstance(name, str)]


@dataclass(frozen=True)
class LeftOut:
    """Columns that look like photometry and are not used."""

    columns: tuple[str, ...]
    remedy: str  # the way to add them, as a sentence
    # Whether they are further bands, which could improve the redshifts, and not other measurements of the bands in use.
    new_bands: bool = True


@dataclass(frozen=True)
class Layout:
    """How a catalogue is read. Text is empty where nothing is known."""

    columns: dict[str, BandColumns]  # by band, in wavelength order
    pattern: str
    survey: str
    family: str
    extinction: str
    options: ColumnOptions
    last_column: str | None  # the redshift of a table with no header
    left_out: tuple[LeftOut, ...] = ()
    assumed: tuple[str, ...] = ()  # a sentence for each thing that the catalogue left in doubt

    @cached_property
    def used(self) -> list[str]:
        """The columns that the photometry is read from."""
        return list(dict.fromkeys(name for band in self.columns.values() for name in band.names))
