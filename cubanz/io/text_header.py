"""Finds the separator, the column names and the first row of data in the opening lines of a text table."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from ..errors import CubanzError
from .source import unique_names
from .values import BLANKS

SEPARATORS = ("\t", ";", ",", "|", " ")  # a space stands for any run of white space
NUMBER = re.compile(r"\s*[+−-]?((\d+[.,]?\d*|[.,]\d+)([ed][+-]?\d+)?|nan|inf)\s*", re.IGNORECASE)
COMMENT_MARKS = ("#", "%", "!", "//")
MARKED = re.compile(r'\s*"?(?:[#%!]+|//+)(\s?)')
RULE = re.compile(r"[\s+|]*(--|==)[-=+|:,;\s]*")
UNIT = re.compile(r"(?i)(mag(nitude)?s?|magg(y|ies)|mgy|jy|jansky|\bab|vega|deg(rees?)?|\berg|\badu|counts?)(?![a-z])")
# A short word, or one with a digit, a sign, an inner capital or a photometric stem, is more likely a name than prose.
NAME = re.compile(r"^.{1,3}$|[\d_-]|.[A-Z]|mag|err|flux")
PROSE = {"and", "the", "of", "with", "then", "from", "for", "in"}
FEWEST_NUMBERS = 3  # a row has at least three bands, where a title or a remark may hold a year or a version


@dataclass(frozen=True)
class TextHeader:
    separator: str
    names: list[str]
    units: list[str]
    skip: int  # the lines before the first row
    headerless: bool


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line)]
    return [word.strip() for word in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_marked(line: str) -> bool:
    return line.lstrip().startswith(COMMENT_MARKS)


def _numbers(words: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(word)) for word in words)


def is_comment(line: str, separator: str, length: int) -> bool:
    """Whether a line is a comment, in a table of `length` columns. A row may start with the same marks, as #N/A does.

    A line of numbers with no space after its mark is a row even if its length is wrong, so that it is reported.
    """
    if not (mark := MARKED.match(line)):
        return False
    cells = split(line, separator)[1:]
    numbers = _numbers(cells)
    joined = mark[1] in ("", separator) if separator == "\t" else not mark[1]
    if len(cells) + 1 != length:
        return not (joined and numbers >= max(FEWEST_NUMBERS, len(cells) / 2))
    if cells == [str(position) for position in range(2, length + 1)]:  # it numbers the columns
        return True
    if numbers >= FEWEST_NUMBERS and (joined or separator != " "):
        return False
    blanks = sum(cell.lower() in BLANKS for cell in cells) if joined else 0
    return numbers + blanks <= len(cells) / 2


def _separator(lines: list[str]) -> tuple[str, int]:
    """The separator that finds the most numbers, in rows of the commonest length; and that length."""
    best = (-1.0, " ", 1)
    for separator in SEPARATORS:
        rows = [split(line, separator) for line in lines]
        length = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
        regular = [row for row in rows if len(row) == length]
        # Decimal commas give a comma more to split at, but leave another separator inside the pieces.
        spoilt = separator == "," and all(re.search(r"\d[;\t]", line) for line in lines[-3:])
        score = sum(_numbers(row) + 0.01 * length for row in regular) if length > 1 and not spoilt else 0
        if score > best[0] * (1.2 if separator == " " else 1):
            best = (score, separator, length)
    return best[1:]


def _heading(line: str, separator: str, length: int) -> list[str]:
    """A line's words. Where spaces separate them and that gives too many, names such as Mag U may be wider apart."""
    words = split(line, separator)
    spaced = re.split(r"\s{2,}|\t", line.strip())
    return spaced if separator == " " and len(spaced) == length < len(words) and not _numbers(words) else words


def _uncommented(line: str) -> str:
    return line.lstrip("#%!/ ")


def _are_units(words: list[str]) -> bool:
    """Whether these are units, not names or values: bands share a unit, and the only number is a 1 for none."""
    units = [word for word in words if UNIT.search(word)]
    return len(set(units)) < len(units) and not _numbers([word for word in words if word != "1"])


def _unit(word: str) -> str:
    """Without the brackets round it. Empty for a dash or any other sign of no unit."""
    word = word[1:-1] if word[:1] + word[-1:] in ("[]", "()") else word
    return "" if word.lower() in (*BLANKS, "1") else word


def _look_like_names(words: list[str], length: int) -> bool:
    """Whether a line with the wrong number of words was meant as the header, and is no title or remark."""
    near = abs(len(words) - length) <= max(length // 4, 1)
    named = sum(bool(NAME.search(word)) for word in words) > len(words) / 2
    return near and named and not _numbers(words) and PROSE.isdisjoint(words)


def _commented_names(comments: list[str], separator: str, length: int) -> list[str] | None:
    """Names from a SExtractor header, an ANNZ2 header, or a commented-out row."""
    numbered: dict[int, str] = {}
    for line in comments:
        if found := re.match(r"#\s*(\d+)\s+(\S+)", line):
            numbered = {} if found[1] == "1" else numbered
            numbered[int(found[1])] = found[2]
    if 1 in numbered and len(numbered) > 1 and max(numbered) <= length:
        starts = [max(n for n in numbered if n <= position) for position in range(1, length + 1)]
        return [numbered[n] + (f"_{position - n}" if position > n else "") for position, n in enumerate(starts, 1)]
    rows = [
        words
        for line in map(_uncommented, comments)
        for words in (
            re.findall(r"(?:^|;)\s*[A-Z]{1,2}:([^;\s]+)", line),
            split(line, separator),
            _heading(line, " ", length),
        )
        if len(words) == length and len(set(words) - {""}) > length / 2 and not _numbers(words)
    ]
    # A remark of the same length may repeat a word, so names that repeat come last.
    rows = [words for words in rows if len(set(words) - {""}) == length] or list(filter(PROSE.isdisjoint, rows))
    # EAZY's catalogues repeat the header, with filter numbers in place of names.
    return next((words for words in rows if words[0] == rows[-1][0]), None)


def _first_row(lines: list[str], separator: str, length: int) -> int:
    """The index of the first line that holds a galaxy's numbers."""
    before: list[str] = []
    for number, line in enumerate(lines):
        words = split(line, separator)
        numbers = 0 if _are_units(words) else _numbers(words)
        if _is_marked(line) and (len(words) != length or not numbers or is_comment(line, separator, length)):
            continue
        under_names = len(words) == len(before) == len(set(before)) == length
        if numbers >= max(min(FEWEST_NUMBERS, length - 1), 1) or (numbers and under_names):
            return number
        if line.strip(' \t,;|"'):
            before = words
    return len(lines)


def read_header(lines: list[str], label: str) -> TextHeader:
    """What the opening lines of a file say about its columns. `label` names the file in messages."""
    filled = {number: line for number, line in enumerate(lines) if line.strip(' \t,;|"')}
    if not filled:
        raise CubanzError(f"{label} is empty: it has no header and no rows.")
    plain = [line for line in filled.values() if not _is_marked(line)]
    separator, length = _separator(plain[:300] or [_uncommented(filled[max(filled)])])
    first = _first_row(lines, separator, length)
    rules = [n for n in filled if n < first and not lines[n].strip("-=+|:,; \t")]
    above = {
        number: _heading(_uncommented(line) if _is_marked(line) else line, separator, length)
        for number, line in filled.items()
        if number < first and number not in rules
    }
    full = [number for number, words in above.items() if len(words) == length]
    units_at = next((number for number in full if number > min(above) and _are_units(above[number])), None)
    headings = [number for number in full if number != units_at and not _is_marked(lines[number])]
    if headings:
        # The names are the line with the most different words. Any line between them and a rule holds units.
        at = max(reversed(headings), key=lambda number: len(set(above[number]) - {""}))
        names: list[str] | None = above[at]
        if units_at is None and rules and rules[-1] > max(above):
            units_at = next((number for number in headings if number > at), None)
        skip = max(at, units_at or 0)
        skip = max([skip, *(number for number in rules if number == skip + 1)]) + 1
    else:
        comments = [lines[number] for number in above if number != units_at and _is_marked(lines[number])]
        names = _commented_names(comments, separator, length)
        skip = first
    for number in reversed(above) if names is None else ():
        words = above[number]
        separated = separator != " " and not _is_marked(lines[number]) and len(words) > max(length / 2, 4)
        if len(words) != length and (separated or _look_like_names(words, length)):
            raise CubanzError(
                f"{label}, line {number + 1}: the header has {len(words)} names for {length} columns. "
                "Give each column one name."
            )
    units = [""] * length if units_at is None else [_unit(word) for word in above[units_at]]
    return TextHeader(separator, unique_names(names or [""] * length), units, skip, names is None)
