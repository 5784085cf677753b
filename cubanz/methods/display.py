"""How a model shows itself at a prompt and in a notebook."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .._util.settings import Seeded
from ..errors import listed

SHOWN_SCORES = ("rows", "nmad", "outliers", "cde_loss", "coverage68", "accuracy", "log_loss")


@dataclass(frozen=True)
class Summary:
    """The call that makes such a model, and what it has learnt."""

    call: str
    facts: dict[str, str]

    @classmethod
    def of(
        cls, name: str, settings: Seeded, defaults: Seeded, about: Mapping[str, Any], held_out: Mapping[str, float]
    ) -> Self:
        """For a model of the class `name`. `about` is empty if it is untrained."""
        changed = [f"{key}={value!r}" for key, value in vars(settings).items() if value != getattr(defaults, key)]
        facts = {key: listed(about[key], 12) for key in ("bands", "features") if key in about}
        if about:
            facts["held out"] = listed([f"{key} {value:.4g}" for key, value in held_out.items() if key in SHOWN_SCORES])
        return cls(f"{name}({', '.join(changed)})", facts)

    def text(self) -> str:
        return "\n".join([self.call, *(f"  {name}: {text}" for name, text in self.facts.items())])

    def html(self) -> str:
        rows = "".join(f"<tr><th>{name}</th><td>{html.escape(text)}</td></tr>" for name, text in self.facts.items())
        return f"<p><code>{html.escape(self.call)}</code></p><table>{rows or '<tr><td>untrained</td></tr>'}</table>"
