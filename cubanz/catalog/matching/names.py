"""What a column's name says: which band it measures, in what way, and which column holds its error."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...bands import INSTRUMENTS, split_instrument, wavelength

_WAYS = (
    "mag(?:nitude)?s?|flux|fnu|auto|aper(?:ture)?|ap|circ|kron|petro?|pet|psf|psfcor|c?model|mod|iso|best|tot(?:al)?"
    "|pstotal|fib(?:er|re)|sersic|dev|exp|gaap|bdf|sof|mof|cm|mpro|templfit|fwhm|segment|mean|stack|forced|conv|hyp"
    r"|calib|phot|obs|dered|corr?(?:ected)?|ab|vega|(?:[numµ]|mu|micro|nano)?jy|\d+(?:p\d+)?(?!\d)"
)
DESCRIPTIVE = re.compile(rf"[fm]|f?(?:{_WAYS})+", re.IGNORECASE)  # a word that says how a band was measured
# Quantities that come band by band, or with errors, and are no observed brightness.
DERIVED = re.compile(
    r"^[qlnow]_|^f_.+mag$|^ext_|^log"
    r"|(?<![a-z])(?:s?sfr|age|a_?v|abs|rest|true|lim|snr?|s2n|mu|sb|ra|decl?|pm\w*|plx|bkg|sky|wht|ew"
    r"|m\d00|h(?:a|b|alpha|beta)|[ons]i{2,3}|lya|line|cont|err|ivar|sig|sigma|unc)(?![a-z])|error|(?:mag|flux)(?:err|lim)"
    r"|(?<!2)(?<!t)mass|mstar|absmag|limit|flag|mask|rad(?:ius)?(?![a-z])|r[59]0|frac|depth|extinc|transm|weight|colou?r"
    r"|ratio|shape|parallax|redshift|spec|(?<!co)lum|chi2|detection|segmentation|zero|offset|apcorr|kcorr",
    re.IGNORECASE,
)
ERROR_WORD = re.compile(
    r"err(?:or)?s?|unc(?:ertainty)?|sig(?:ma)?|ivar|(?<![a-z])(?:e|std|rms)(?![a-z])|^[ed]|(?<=_)[ed](?=mag|flux)",
    re.IGNORECASE,
)
UNIT_IN_NAME = re.compile(
    r"\s*[(\[](.+)[)\]]$|(?<![a-z])(ab|vega|(?-i:[numµ]|mu|micro|nano)?jy)(?![a-z])", re.IGNORECASE
)
LONGEST_FILTER = 6  # letters, as in F850LP
COLOUR = re.compile(r"(.+?) ?[-_] ?(.+)")


@dataclass(frozen=True)
class Name:
    """A column's name in parts. `label` is the band with any unknown words beside it, such as a camera's name."""

    label: str
    label_pattern: str
    band: str
    pattern: str
    known: bool  # whether the band is a known filter
    method: str  # the descriptive words
    quantity: str  # "mag", "flux", or empty if the name does not say


@lru_cache(maxsize=8192)
def _is_filter(word: str) -> bool:
    """Whether a word names a known filter. Most words of a wide table are told by their form, which is quicker."""
    name = split_instrument(word)[1]
    return len(name) <= LONGEST_FILTER and "_" not in name and bool(wavelength(word))


def unit_in_name(name: str) -> str:
    """The unit that a name such as `F606W flux (muJy)` or `w1_mag_ab` gives, or an empty string."""
    found = UNIT_IN_NAME.search(name)
    return re.sub("^(mu|micro|µ)", "u", found[1] or found[2]).replace("nanoJ", "nJ") if found else ""


def _keys(name: str) -> list[str]:
    """A name without punctuation, unit or correction; then also without the word for its quantity."""
    plain = re.sub(r"(?i)corr(ected)?|dered", "", UNIT_IN_NAME.sub("", name))
    short = re.sub(r"(?i)mag(nitude)?", "m", re.sub("(?i)flux", "f", plain))
    bare = re.sub(r"(?i)mag(nitude)?|flux|^[fm](?=_|\d+$)", "", plain)
    return [re.sub(r"[_. ]", "", key) for key in (short, bare)]


def paired_errors(names: Sequence[str]) -> dict[str, str]:
    """Each value's error: the column whose name is the value's with a word for "error" put in."""
    errors: dict[str, dict[str, str]] = {}
    for name in names:
        for word in ERROR_WORD.finditer(name):
            key = _keys(name[: word.start()] + name[word.end() :])[0]
            errors.setdefault(key.lower(), {}).setdefault(key, name)
    keys = {name: _keys(name) for name in names}
    spelt = {key for both in keys.values() for key in both}
    pairs = {}
    for name, both in keys.items():
        # Letter case matters only where it tells two bands apart, as R from r.
        fitting = (
            error
            for key in filter(None, both)
            for written, error in errors.get(key.lower(), {}).items()
            if error != name and (written == key or written not in spelt)
        )
        if error := next(fitting, None):
            pairs[name] = error
    taken = set(pairs.values())
    return {name: error for name, error in pairs.items() if name not in taken}


def colour_of(name: str) -> tuple[str, str] | None:
    """The two bands of a colour such as `g-r`, `g_r` or `mag_g-mag_r`."""
    if not (found := COLOUR.fullmatch(name.replace("_", " ") if "-" in name else name)):
        return None
    first, second = (next(filter(_is_filter, side.split()), "") for side in found.groups())
    lettered = "-" in name or max(len(first), len(second)) < 3  # B_F435W is one filter
    return (first, second) if first and second and lettered else None


def _words(name: str) -> Iterator[tuple[int, int, bool]]:
    """Where each word starts and ends, and whether it is descriptive. `gKronMag` and `FU` are two words each."""
    for found in re.finditer(r"[^_. ]+", name):
        word = found[0]
        start, end = found.span()
        if _is_filter(word) or word.lower() in INSTRUMENTS:
            yield start, end, False
            continue
        whole = DESCRIPTIVE.fullmatch(word) is not None
        cuts = range(1, len(word))
        heads = [at for at in cuts if len(word) - at > 1 and DESCRIPTIVE.fullmatch(word, at)]
        heads = [at for at in heads if _is_filter(word[:at]) and not word[at].isdigit()] or [
            at for at in heads if re.search("(?i)mag|flux", word[at:])
        ]
        tails = [at for at in cuts if re.fullmatch("(?i)f|.*(mag|flux)", word[:at])]
        tails = [at for at in tails if _is_filter(word[at:]) or (at == 1 and word[at:].isdigit())]
        if tails:
            yield from ((start, start + tails[0], True), (start + tails[0], end, False))
        elif heads and not whole:
            yield from ((start, start + heads[0], False), (start + heads[0], end, True))
        else:
            yield start, end, whole and not name[:start].lower().endswith(("irac_", "irac."))


@lru_cache(maxsize=8192)
def parsed(name: str) -> Name | None:
    """None if the name is that of a derived quantity, or has no part that could be a band."""
    if path := re.fullmatch(r"(f|flux|mag)_\S*/(\S+?)(\.[a-z]+)?", name):  # Le PHARE names a band by its filter's path
        pattern = path[1] + "_{band}"
        return Name(path[2], pattern, path[2], pattern, True, path[1], "mag" if path[1] == "mag" else "flux")
    stem = re.sub(r"\s*[(\[].*", "", name)
    if DERIVED.search(re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", UNIT_IN_NAME.sub("", name))) or colour_of(stem):
        return None
    words = list(_words(stem))
    runs: list[list[tuple[int, int]]] = [[]]
    for start, end, descriptive in words:
        if descriptive:
            runs.append([])
        else:
            runs[-1].append((start, end))
    spans = [(run, a, b) for run in runs for at, (a, _) in enumerate(run) for _, b in run[at:]]
    if not spans and re.search(r"(?i)(?<!aper)(?<!ap)_\d+$", name):  # a numbered band, and no numbered aperture
        spans = [([words[-1][:2]], *words[-1][:2])]
    if not spans:
        return None
    known = [span for span in spans if _is_filter(name[span[1] : span[2]])]
    run, start, end = max(known or spans, key=lambda span: span[2] - span[1])
    first, last = run[0][0], run[-1][1]
    if any(colour_of(name[a:b]) for other, a, b in spans if other is run):
        return None
    rest = f"{name[:first]} {name[last:]}"
    flux = re.search(r"(?i)flux|fnu|jy(?![a-z])|(?<![a-z])f(aper)?(?![a-z])", rest)
    return Name(
        label=name[first:last],
        label_pattern=f"{name[:first]}{{band}}{name[last:]}",
        band=name[start:end],
        pattern=f"{name[:start]}{{band}}{name[end:]}",
        known=bool(known),
        method="".join(name[a:b] for a, b, descriptive in words if descriptive and a != start).lower(),
        quantity="mag" if re.search("(?i)mag|mpro", rest) else "flux" if flux else "",
    )
