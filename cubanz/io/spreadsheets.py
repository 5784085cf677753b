"""Keeps text from being run as a formula when a CSV file is opened in a spreadsheet."""

import pyarrow as pa
import pyarrow.compute as pc

FORMULA = r"^(\s*[=+@-]|[\t\r])"
_NUMBER = r"(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan"
_ANGLE = r"\d+([:dhm°'′ ] ?\d+){0,2}(\.\d*)?[dhms°'′\"″]?(\.\d+)?"
# These start like formulas, but can call nothing. Dashes alone stand for "no value".
HARMLESS = rf"^ *([+-]({_NUMBER}|{_ANGLE})|\+|-+) *$"


def without_formulas(text: pa.Array) -> tuple[pa.Array, int]:
    """The text with an apostrophe before each formula, and how many there were."""
    formulas = pc.match_substring_regex(text, FORMULA)
    if not pc.any(formulas).as_py():
        return text, 0
    formulas = pc.and_not(formulas, pc.match_substring_regex(text, HARMLESS, ignore_case=True))
    return pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text), pc.sum(formulas).as_py()
