"""Files that hold many filters: EAZY's FILTER.RES, and the one that Le PHARE's `filter` program writes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from ...errors import CubanzError
from ..curves import Curve, read_text

Line = tuple[int, str]  # its number in the file, and its text
ROW = re.compile(r"\s*([-+.\d][-+.\deE]*\s+){2}[-+.\d][-+.\deE]*\s*")


@dataclass(frozen=True)
class FilterEntry:
    """One filter's lines. They are turned into numbers only if it is used."""

    path: Path
    number: int  # from 1
    heading: Line
    rows: list[Line]
    lephare: bool

    @property
    def name(self) -> str:
        """The first word of its description, without any folder or ending."""
        words = self.heading[1].lstrip("# \t").split()
        return PurePosixPath(words[1]).stem if len(words) > 1 else str(self.number)

    def curve(self) -> Curve:
        """Its response per photon."""
        points = []
        for line, text in self.rows:
            try:
                first, second, third = map(float, text.split())
            except ValueError:
                form = "wavelength, response, number" if self.lephare else "number, wavelength, response"
                raise CubanzError(
                    f"{self.path}, line {line}: a row of filter {self.number} must hold three numbers ({form}), not "
                    f"{text.strip()[:60]!r}. Correct it, or the count of rows in line {self.heading[0]}."
                ) from None
            points.append((first, second) if self.lephare else (second, third))
        curve = Curve.of(f"{self.path}, line {self.heading[0]}: filter {self.number}", *np.transpose(points))
        return curve.per_photon() if self.lephare else curve


def read_filter_file(path: Path) -> list[FilterEntry]:
    """The filters of a file, in order. Each is a line that begins with its count of rows, and then those rows."""
    lines = [(number, text) for number, text in enumerate(read_text(path).splitlines(), 1) if text.strip()]
    # Le PHARE begins with the count of filters, and writes each heading as a comment.
    lephare = bool(lines and re.fullmatch(r"#\s*\d+\s*", lines[0][1]))
    lines = lines[1:] if lephare else [line for line in lines if not line[1].lstrip().startswith("#")]
    if not lines:
        raise CubanzError(f"{path} holds no filters. Give EAZY's FILTER.RES, or the filter file that Le PHARE writes.")
    return list(_entries(path, lines, lephare))


def _entries(path: Path, lines: list[Line], lephare: bool) -> Iterator[FilterEntry]:
    start = 0
    number = 1
    remedy = "A single curve is given as BAND=FILE."
    while start < len(lines):
        line, text = lines[start]
        count = re.match(r"[#\s]*([1-9]\d{0,8})(\s|$)", text)
        if not count or ROW.fullmatch(text):
            raise CubanzError(
                f"{path}, line {line}: filter {number} must begin with its count of rows and its name, not "
                f"{text.strip()[:60]!r}. {remedy}"
            )
        stop = start + 1 + int(count[1])
        if stop > len(lines):
            raise CubanzError(
                f"{path}, line {line}: filter {number} should have {count[1]} rows, but the file ends after "
                f"{len(lines) - start - 1}. Correct the count, or copy the file again."
            )
        yield FilterEntry(path, number, lines[start], lines[start + 1 : stop], lephare)
        remedy = f"Check the count of rows in line {line}."
        start = stop
        number += 1
