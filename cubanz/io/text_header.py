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
        for line in (line.lstrip("#%!/ ") for line in comments)
        for words in (re.findall(r"(?:^|;)\s*[A-Z]{1,2}:([^;\s]+)", line), split(line, separator), split(line, " "))
        if len(words) == len(set(words) - {""}) == length and not _numbers(words)
    ]
    # EAZY's catalogues repeat the header, with filter numbers in place of names.
    return next((words for words in rows if words[0] == rows[-1][0]), None)


def read_header(lines: list[str], label: str) -> TextHeader:
    filled = [number for number, line in enumerate(lines) if line.strip(' \t,;|"') and not _is_marked(line)]
    comments = [line for line in lines if _is_marked(line)]
    if not filled and not comments:
        raise CubanzError(f"{label} is empty: it has no header and no rows.")
    separator, length = _separator([lines[number] for number in filled[:300]] or [comments[-1].lstrip("#%!/ ")])
    above: list[tuple[int, list[str]]] = []
    first = len(lines)
    for number, line in enumerate(lines):
        words = split(line, separator)
        if _is_marked(line) and (len(words) != length or not _numbers(words) or is_comment(line, separator, length)):
            continue
        if _numbers(words) >= max(min(FEWEST_NUMBERS, length - 1), 1) or (
            above and len(words) == len(above[-1][1]) == length and _numbers(words) and len(set(above[-1][1])) == length
        ):
            first = number
            break
        if line.strip(' \t,;|"'):
            above.append((number, words))
    ruled = bool(above) and all(re.fullmatch("[-=]*", word) for word in above[-1][1])
    full = [(number, words) for number, words in above[: -1 if ruled else None] if len(words) == length]
    if full:
        # The names are the line with the most different words. A line of units may follow it.
        at, names = max(reversed(full), key=lambda entry: len(set(entry[1]) - {""}))
        rest = [(number, words) for number, words in full if number > at]
        united = bool(rest) and (ruled or any(re.search("(?i)mag|jy|deg", word) for word in rest[0][1]))
        units = rest[0][1] if united else [""] * length
        skip = above[-1][0] if ruled else rest[0][0] if united else at
        return TextHeader(separator, unique_names(names), units, skip + 1, False)
    named = _commented_names([line for line in lines[:first] if _is_marked(line)], separator, length)
    if named is None and above and len(above[-1][1]) > max(length / 2, 4) and separator != " ":
        raise CubanzError(
            f"{label}, line {above[-1][0] + 1}: the header has {len(above[-1][1])} names, but the rows have {length} "
            "values. Give each column one name."
        )
    names = unique_names(named or [""] * length)
    return TextHeader(separator, names, [""] * length, first, named is None)
