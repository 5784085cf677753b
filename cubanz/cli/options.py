"""The options that several commands share."""

from collections.abc import Callable, Iterable

import click

from ..errors import CubanzError

Command = Callable[..., None]


def options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that adds all these options, in order."""

    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


column_options = options(
    click.option("--bands", metavar="u,g,r,i,z", help="The bands to take, or the names of unnamed ones."),
    click.option("--values", metavar="PATTERN", help="The magnitudes or fluxes, as 'dered_{band}' or a list."),
    click.option("--errors", metavar="PATTERN", help="Their errors, as 'err_{band}' or a list."),
    click.option("--unit", help="AB, vega, asinh, nanomaggy, zp=25, or a flux unit such as uJy."),
    click.option("--layout", metavar="FILE.toml", help="How each band is read; `info --write-layout` drafts the file."),
    click.option("--translate", metavar="FILE", help="EAZY's translate file: the bands, and their filters' numbers."),
    click.option("--redshift", metavar="COLUMN", help="The spectroscopic redshift."),
    click.option("--where", metavar="EXPRESSION", help="Take only these rows, as in 'mag_r < 22 and flags == 0'."),
    click.option("--no-deredden", "deredden", flag_value=False, default=True, help="Ignore the extinction columns."),
    click.option("--allow-mismatch", is_flag=True, help="Accept photometry that is known to differ from the model's."),
)
threads_option = click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Default: every core.")
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Default: 0.")
set_option = click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a setting. Repeatable.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
spectra_options = options(
    click.option("--spectra", metavar="FILE", help="Redshifts to match to the catalogue, by position or by id."),
    click.option("--radius", type=float, metavar="ARCSEC", help="The farthest that a match may be. Default: 1."),
)
features_option = click.option("--features", metavar="COLUMNS", help="Other inputs, such as sizes; * matches any text.")
filters_option = click.option("--filters", metavar="SET", help="sdss, hsc and so on; a folder of curves; FILTER.RES.")
weights_option = click.option("--weights", metavar="COLUMN", help="A weight for each galaxy.")


def pairs(texts: Iterable[str], option: str = "--set", form: str = "KEY=VALUE") -> dict[str, str]:
    """Texts of the form KEY=VALUE as a dict. `option` and `form` are for the error message."""
    found = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (equals and key.strip()):
            raise CubanzError(f"{option} takes {form}, not {text!r}.")
        found[key.strip()] = value.strip()
    return found


def method_settings(texts: Iterable[str]) -> dict[str, str]:
    """What `--set` gave, as a dict. A name that is one of the running command's own options is an error."""
    settings = pairs(texts)
    flags = {flag for parameter in click.get_current_context().command.params for flag in parameter.opts}
    for name in settings:
        if f"--{name}" in flags:
            raise CubanzError(f"{name} is not a setting. Give it as an option of its own: --{name}.")
    return settings
