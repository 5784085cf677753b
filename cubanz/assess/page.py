"""A page of HTML that holds its own pictures, and links to a PDF of each. Every piece of text goes through `escape`."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import quote

from matplotlib.figure import Figure

from .._util.atomic import PathName, whole_file
from .captions import CAPTIONS
from .figure_files import figure_path, write_figures

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 70rem;
  margin: auto; padding: 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
figure { margin: 1.2rem 0 }
.wide { overflow-x: auto }
img { max-width: 100%; height: auto; display: block }
figcaption, .note { color: #444; font-size: .9rem; margin: .4rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .88rem; overflow-wrap: normal }
th, td { padding: .25rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #e2e2e2 }
th:first-child, td:first-child { text-align: left; position: sticky; left: 0; background: #fff;
  max-width: 12rem; overflow: hidden; text-overflow: ellipsis }
"""


class _Shown(NamedTuple):
    name: str
    figure: Figure
    caption: str

    def html(self, report: PathName) -> str:
        self.figure.savefig(picture := io.BytesIO(), format="png", dpi=100, pil_kwargs={"compress_level": 3})
        data = base64.b64encode(picture.getvalue()).decode()
        image = f'<img alt="{escape(self.caption)}" src="data:image/png;base64,{data}">'
        path = figure_path(report, self.name)
        link = f'<a href="{quote(os.fsencode(path.parent.name))}/{path.name}">PDF</a>'
        return f'<figure><div class="wide">{image}</div><figcaption>{escape(self.caption)} {link}</figcaption></figure>'


class Page:
    def __init__(self, title: str) -> None:
        self._parts: list[str | _Shown] = [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title><style>{STYLE}</style></head><body><h1>{escape(title)}</h1>",
        ]

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(f"<h{level}>{escape(text)}</h{level}>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def bullets(self, items: Iterable[str]) -> None:
        self._parts.append("<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], note: str) -> None:
        """A table with no rows is left out."""
        lines = [
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for tag, row in [("th", header), *(("td", r) for r in rows)]
        ]
        if rows:
            table = "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"
            self._parts.append(f'<p class="note">{escape(note)}</p><div class="wide">{table}</div>')

    def figure(self, name: str, figure: Figure | None, caption: str = "") -> None:
        """`name` is that of the PDF, and chooses the caption if none is given. None is left out."""
        if figure is not None:
            self._parts.append(_Shown(name, figure, caption or CAPTIONS.get(name, "")))

    def write(self, path: PathName) -> None:
        """Writes the figures' PDFs, and then the page."""
        write_figures(path, {part.name: part.figure for part in self._parts if isinstance(part, _Shown)})
        lines = [part.html(path) if isinstance(part, _Shown) else part for part in self._parts]
        with whole_file(path) as draft:
            draft.write_text("\n".join([*lines, "</body></html>\n"]), encoding="utf-8", errors="backslashreplace")
