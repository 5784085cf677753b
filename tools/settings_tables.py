"""Rewrites the manual's settings tables from the methods' dataclasses. With --check, only names pages out of date.

A table lies between `<!-- settings: NAME -->` and `<!-- end of settings -->`. NAME is a method, `templates` for the
settings that the presets share, or `presets` for each preset's own defaults.
"""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import cubanz
from cubanz._util.settings import Seeded, described, setting_values
from cubanz.methods.registry import METHODS
from cubanz.methods.templates import TemplateFitter

DOCS = Path(__file__).parents[1] / "docs"
MARKED = re.compile(r"(?P<start><!-- settings: (?P<name>\S+) -->\n).*?(?P<end><!-- end of settings -->)", re.DOTALL)


def written(value: Any) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def settings_rows(defaults: Seeded) -> list[tuple[str, ...]]:
    """The header, and a row for each setting."""
    rows: list[tuple[str, ...]] = [("setting", "default", "meaning")]
    kind: type = type(defaults)
    for name, about in described(kind).items():
        default = written(getattr(defaults, name))
        choices = ", ".join(f"`{choice}`" for choice in about.choices)
        meaning = f"{about.meaning}. One of {choices}" if choices else about.meaning
        rows.append((f"`{name}`", f"`{default}`" if default else "", meaning))
    return rows


def preset_rows() -> list[tuple[str, ...]]:
    """The header, and a row for each preset with the defaults that differ from the shared ones."""
    shared = setting_values(TemplateFitter.SETTINGS())
    rows: list[tuple[str, ...]] = [("preset", "its own defaults")]
    for model in map(cubanz.create, METHODS):
        if isinstance(model, TemplateFitter):
            values = setting_values(model.settings)
            own = [f"`{name}={written(value)}`" for name, value in values.items() if value != shared[name]]
            rows.append((f"`{model.method}`", ", ".join(own)))
    return rows


def table(name: str) -> str:
    """The Markdown that belongs after the marker with this name."""
    if name == "presets":
        header, *rows = preset_rows()
    else:
        defaults = TemplateFitter.SETTINGS() if name == "templates" else cubanz.create(name).settings
        header, *rows = settings_rows(defaults)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def updated(page: str) -> str:
    """A page's text with each marked table written anew."""
    return MARKED.sub(lambda found: f"{found['start']}\n{table(found['name'])}\n{found['end']}", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if a table is out of date")
    check = parser.parse_args().check
    pages = {path: path.read_text(encoding="utf-8") for path in sorted(DOCS.glob("*.md"))}
    stale = [path for path, text in pages.items() if updated(text) != text]
    if check and stale:
        sys.exit(f"Out of date: {', '.join(path.name for path in stale)}. Run python tools/settings_tables.py.")
    for path in stale:
        path.write_text(updated(pages[path]), encoding="utf-8")


if __name__ == "__main__":
    main()
