"""A page of HTML that needs no other file. Every piece of text goes through `escape`."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

from .._util.atomic import PathName, whole_file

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


class Page:
    def __init__(self, title: str) -> None:
        self._parts = [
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

    def figure(self, figure: Figure | None, caption: str) -> None:
        if figure is not None:
            figure.savefig(picture := io.BytesIO(), format="png", dpi=100, pil_kwargs={"compress_level": 3})
            data = base64.b64encode(picture.getvalue()).decode()
            image = f'<img alt="{escape(caption)}" src="data:image/png;base64,{data}">'
            self._parts.append(
                f'<figure><div class="wide">{image}</div><figcaption>{escape(caption)}</figcaption></figure>'
            )

    def html(self) -> str:
        return "\n".join([*self._parts, "</body></html>\n"])

    def write(self, path: PathName) -> None:
        with whole_file(path) as draft:
            draft.write_text(self.html(), encoding="utf-8", errors="backslashreplace")
