"""Brings the description in an older model file up to the present format, one version at a time.

A new part or field needs no step here if it is optional, or has a default that keeps the answers.
"""

from collections.abc import Callable
from typing import Any

Description = dict[str, Any]
FORMAT_1_SIMULATING = ("cubanz", "hyperz-cww", "hyperz-bc", "sdss-lrg", "bpz", "lephare", "zebra", "deep-field")


def _from_format_1(description: Description) -> Description:
    """Format 1 called its single galaxies "reference", simulated nothing, and read some columns otherwise."""
    if isinstance(description.get("origin"), dict):
        description = description | {"origin": description["origin"] | {"format_1": True}}
    if description["method"] in FORMAT_1_SIMULATING:
        description = description | {"settings": description["settings"] | {"simulate": False}}
    if description["method"] == "deep-field":
        description = description | {"settings": description["settings"] | {"stride": 1, "inoue": False, "tails": 0.0}}
    return {"saved_spectra" if name == "reference" else name: part for name, part in description.items()}


STEPS: dict[int, Callable[[Description], Description]] = {1: _from_format_1}
FORMAT_VERSION = len(STEPS) + 1


def migrated(description: Description, version: int) -> Description:
    """The contents of a model.json of this format version, as the present version would hold them."""
    for step in range(version, FORMAT_VERSION):
        description = STEPS[step](description)
    return description
