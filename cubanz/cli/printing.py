"""Results as text, on standard output."""

import json
import math
from typing import Any

import click

NOTES = {
    "rms": "of z_mean - z",
    "sigma_z": "rms of z_phot - z",
    "nmad": "of (z_phot - z) / (1 + z)",
    "outliers": "beyond 0.15 (1 + z)",
    "cde_loss": "lower is better",
    "coverage68": "should be 0.68",
    "coverage95": "should be 0.95",
}


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value)) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return "unknown" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def show(facts: dict[str, Any], as_json: bool = False, indent: str = "") -> None:
    if as_json:
        click.echo(json.dumps(_finite(facts), indent=1))
        return
    width = max(map(len, facts), default=0) + 2
    for name, value in facts.items():
        if isinstance(value, dict):
            click.echo(f"{indent}{name}:" + ("" if value else " none"))
            show(value, indent=indent + "  ")
        elif not (name.endswith("_err") and name[:-4] in facts):
            error = _finite(facts.get(name + "_err"))
            text = _text(_finite(value)) + ("" if error is None else f" ± {error:.2g}")
            click.echo(f"{indent}{name:<{width}}{text:<20} {NOTES.get(name, '')}".rstrip())


def show_table(table: Any) -> None:
    for column in table.columns.values():
        column.format = ".4g" if column.dtype.kind == "f" else None
    click.echo("\n".join(table.pformat(max_lines=-1, max_width=-1)))
