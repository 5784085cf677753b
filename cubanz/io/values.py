"""Columns as numbers, and between NumPy and Arrow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import CubanzError

if TYPE_CHECKING:
    import pyarrow as pa

BLANKS = ("", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "-", "--", "---", "...", "\\n", "indef")


class NotANumberError(CubanzError):
    def __init__(self, column: str, text: str, place: str = "") -> None:
        super().__init__(
            f"{place}Column {column} holds {text[:40]!r}, which is not a number. Correct it or leave it empty."
        )
        self.column = column
        self.text = text

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return CubanzError, (str(self),)


def as_floats(column: np.ndarray, name: str, dtype: type) -> np.ndarray:
    """A contiguous array in native byte order, with NaN for masked values. It may be the column itself."""
    if column.dtype.kind in "SUO":
        import pyarrow as pa

        return parse_floats(to_arrow(column).cast(pa.string()), name).astype(dtype)
    if column.dtype.kind not in "fiub":
        raise CubanzError(f"Column {name} holds {column.dtype} values where numbers are needed.")
    if column.dtype.itemsize == np.dtype(dtype).itemsize and type(column) is np.ndarray:
        values: np.ndarray = np.ascontiguousarray(column, dtype)
        return values if values.flags.aligned else values.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.require(np.ma.getdata(column), dtype, ["C", "A"])
    return np.where(column.mask, dtype(np.nan), values) if isinstance(column, np.ma.MaskedArray) else values


def without_blanks(text: "pa.Array") -> "pa.Array":
    """Trimmed, with null for each way of writing "no value"."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(BLANKS)), None, text)


def parse_floats(text: "pa.Array", name: str) -> np.ndarray:
    """Reads decimal commas too, where a column has no decimal points."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        tidy = without_blanks(text)
    try:
        return tidy.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        tidy = pc.replace_substring_regex(pc.replace_substring(tidy, "−", "-"), r"(\d)[dD]([+-]?\d)", r"\1e\2")
    if not pc.any(pc.match_substring(tidy, ".")).as_py():
        tidy = pc.replace_substring(tidy, ",", ".")
    number = pc.match_substring_regex(
        tidy, r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$", ignore_case=True
    )
    if (first := pc.index(number, False).as_py()) >= 0:
        raise NotANumberError(name, text[first].as_py().strip())
    return tidy.cast(pa.float64()).to_numpy(zero_copy_only=False)


def as_utf8(column: np.ndarray) -> np.ndarray:
    """Text as bytes. Other columns are left alone."""
    if column.dtype.kind != "U":
        return column
    codes = np.ascontiguousarray(np.ma.getdata(column), column.dtype.newbyteorder("=")).view(np.uint32)
    if codes.size and codes.max() < 128:  # ASCII, which is many times faster this way
        encoded = codes.astype(np.uint8).view(f"S{column.itemsize // 4}")
    else:
        encoded = np.strings.encode(np.ma.getdata(column), "utf-8")
    return np.ma.MaskedArray(encoded, column.mask) if isinstance(column, np.ma.MaskedArray) else encoded


def as_text(column: np.ndarray) -> np.ndarray:
    """Bytes decoded as UTF-8. Other columns are left alone."""
    if column.dtype.kind != "S":
        return column
    text = np.strings.decode(np.ma.getdata(column), "utf-8", "backslashreplace").astype(str)
    return np.ma.MaskedArray(text, column.mask) if isinstance(column, np.ma.MaskedArray) else text


def to_arrow(column: np.ndarray) -> "pa.Array":
    """Masked values become null, bytes become text, and a vector column becomes lists of one length."""
    import pyarrow as pa

    if column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(to_arrow(column.reshape(-1)), int(np.prod(column.shape[1:])))
    data = np.require(np.ma.getdata(column), column.dtype.newbyteorder("="), ["C", "A"])
    mask = np.ma.getmaskarray(column) if isinstance(column, np.ma.MaskedArray) else None
    if data.dtype.kind != "S":
        return pa.array(data, mask=mask)
    try:
        return pa.array(data, mask=mask).cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array(np.strings.decode(data, "utf-8", "backslashreplace"), mask=mask)


def _simple(array: "pa.Array") -> "pa.Array":
    """Numbers, booleans and lists as they are, and everything else as bytes."""
    import pyarrow as pa

    kind = array.type
    types = pa.types
    if types.is_dictionary(kind):
        return _simple(array.dictionary_decode())
    if types.is_null(kind):
        return array.cast(pa.float64())
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind) or types.is_nested(kind):
        return array
    binary = types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind)
    return (array if binary else array.cast(pa.large_string())).cast(pa.large_binary())


@dataclass
class Extent:
    """What a whole Arrow column needs, so that all its chunks become NumPy arrays of one kind."""

    longest: int = 1
    nulls: bool = False

    def update(self, array: "pa.Array") -> None:
        """Allows for one more chunk of the column."""
        import pyarrow as pa
        import pyarrow.compute as pc

        array = _simple(array)
        self.nulls |= array.null_count > 0
        if pa.types.is_large_binary(array.type):
            self.longest = max(self.longest, pc.max(pc.binary_length(array)).as_py() or 0)

    @classmethod
    def of(cls, arrays: Iterable["pa.Array"]) -> "Extent":
        extent = cls()
        for array in arrays:
            extent.update(array)
        return extent


def to_numpy(array: "pa.Array", name: str, extent: Extent | None = None) -> np.ndarray:
    """Null is NaN among floats and masked elsewhere. Text becomes bytes, and lists of one length become rows."""
    import pyarrow as pa
    import pyarrow.compute as pc

    array = _simple(array)
    if pa.types.is_floating(array.type):
        return array.to_numpy(zero_copy_only=False)
    if pa.types.is_nested(array.type):
        lengths = (
            pc.unique(pc.list_value_length(array)).drop_null()
            if hasattr(array.type, "value_type")
            else pa.array([0, 0])
        )
        if len(lengths) > 1:
            raise CubanzError(f"Column {name} holds nested values of no fixed length, which cannot be read.")
        width = lengths[0].as_py() if len(lengths) else getattr(array.type, "list_size", 0)
        if array.null_count:
            array = array.fill_null(pa.scalar([None] * width, array.type))
        return to_numpy(array.flatten(), name).reshape(len(array), width)
    extent = extent or Extent.of([array])
    if pa.types.is_large_binary(array.type):
        data = array.fill_null(b"").to_numpy(zero_copy_only=False).astype(f"S{extent.longest}")
    else:
        data = (array.fill_null(pa.scalar(0).cast(array.type)) if array.null_count else array).to_numpy(False)
    return np.ma.MaskedArray(data, array.is_null().to_numpy(zero_copy_only=False)) if extent.nulls else data


def objects_to_numpy(column: Iterable[object]) -> np.ndarray:
    """An array of Python objects, or a pandas column with one of its own dtypes."""
    import pyarrow as pa

    if isinstance(column, np.ndarray):
        column = np.ma.asarray(column).tolist()
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = pa.array([None if value is None else str(value) for value in column])
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return to_numpy(array, str(getattr(column, "name", "of objects")))
