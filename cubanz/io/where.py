"""Row selections such as `r < 21 and class == 'GALAXY'`. `ast` parses them, and pyarrow computes them."""

import ast
import re
from functools import reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._util.names import match_name
from ..errors import CubanzError, option
from .source import Chunk, Source, chunk_rows
from .values import to_arrow

Operand: TypeAlias = pa.Array | pa.Scalar
LENGTH_LIMIT = 2000  # characters: far more than a person types, and little for the parser
FUNCTIONS = {"abs": "abs", "sqrt": "sqrt", "log10": "log10", "isfinite": "is_finite"}
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal", ast.Eq: "equal",
    ast.NotEq: "not_equal", ast.And: "and_kleene", ast.Or: "or_kleene", ast.Not: "invert", ast.USub: "negate",
}  # fmt: skip
SPELLINGS = {"&": "and", "&&": "and", "|": "or", "||": "or", "~": "not", "!": "not", "=": "==", "<>": "!="}
WORDS = {"and": "and", "or": "or", "not": "not", "in": "in", "true": "True", "false": "False"}
TOKEN = re.compile(
    r"""(?P<literal>'[^']*'|"[^"]*"|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)|`(?P<quoted>[^`]+)`"""
    r"""|(?P<word>[^\W\d]\w*)(?P<call>\s*\()?|(?P<sign><>|[<>=!]=|&&?|\|\|?|[~!=])"""
)
HELP = (
    "Use column names, numbers, quoted text, + - * / **, comparisons, in, and, or, not, and the functions "
    f"{', '.join(FUNCTIONS)}. Put `backticks` round an unusual name."
)


def column_names(text: str) -> list[str]:
    """The columns that an expression names, as it spells them."""
    names = [token["quoted"] or token["word"] for token in TOKEN.finditer(text) if not token["call"]]
    return [name for name in names if name and name.lower() not in WORDS]


def applies_to(text: str, source: Source) -> bool:
    """Whether the table has every column that the expression names."""
    return all(match_name(name, source.names) for name in column_names(text))


class Where:
    """A parsed selection. `columns` are those it needs; calling it on a chunk gives a mask of the rows."""

    def __init__(self, text: str, source: Source) -> None:
        self.text = text
        self._source = source
        self.columns: list[str] = []
        if len(text) > LENGTH_LIMIT:
            raise CubanzError(f"{option('where')} is longer than the limit of {LENGTH_LIMIT} characters.")
        try:
            self._tree = ast.parse(TOKEN.sub(self._respell, text).strip(), mode="eval").body
        except (SyntaxError, RecursionError) as error:
            raise CubanzError(f"Cannot read {option('where', text)}. {HELP}") from error

    def _respell(self, token: re.Match[str]) -> str:
        """Columns get plain names, since `class` and `<zph>` are not names in Python."""
        word = token["word"] or ""
        if token["literal"] or token["sign"]:
            return f" {SPELLINGS.get(token[0], token[0])} "
        if word.lower() in WORDS or token["call"]:
            return f" {WORDS.get(word.lower(), word.lower())} {token['call'] or ''}"
        self.columns.append(self._source.column(token["quoted"] or word, option("where")))
        return f" c{len(self.columns) - 1} "

    def __call__(self, chunk: Chunk) -> np.ndarray:
        """Which rows pass. A row fails if the answer depends on a blank value."""
        try:
            passed = self._value(self._tree, chunk)
            if passed.type != pa.bool_():
                raise CubanzError(f"{option('where', self.text)} must be true or false for each row, as `r < 21` is.")
        except (pa.ArrowException, OverflowError, IndexError, RecursionError) as error:
            if not chunk_rows(chunk):  # an empty column of a text file has no type
                return np.zeros(0, bool)
            raise CubanzError(f"{option('where', self.text)} does not suit the types of its columns. {HELP}") from error
        if isinstance(passed, pa.Scalar):
            return np.full(chunk_rows(chunk), bool(passed.as_py()))
        return passed.fill_null(False).to_numpy(zero_copy_only=False)

    def _value(self, node: ast.expr, chunk: Chunk) -> Operand:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return pa.scalar(value, pa.uint64() if isinstance(value, int) and value >= 2**63 else None)
            case ast.Name(id=name):
                return _comparable(chunk[self.columns[int(name[1:])]])
            case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=int() as index)):
                return _comparable(chunk[self.columns[int(name[1:])]][:, index])
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
                return pc.call_function(FUNCTIONS[name], [_real(self._value(argument, chunk))])
            case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
                value = self._value(operand, chunk)
                return _apply(op, _real(value) if pa.types.is_unsigned_integer(value.type) else value)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                return _apply(op, _real(self._value(left, chunk)), _real(self._value(right, chunk)))
            case ast.BoolOp(op=op, values=values):
                return reduce(lambda a, b: _apply(op, a, b), (self._value(value, chunk) for value in values))
            case ast.Compare(
                left=left, ops=[ast.In() | ast.NotIn() as op], comparators=[ast.Tuple() | ast.List() as to]
            ):
                tests = (_compare(ast.Eq(), self._value(left, chunk), self._value(item, chunk)) for item in to.elts)
                found = reduce(pc.or_kleene, tests, pa.scalar(False))
                return found if isinstance(op, ast.In) else pc.invert(found)
            case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in OPERATORS for op in ops):
                sides = [self._value(side, chunk) for side in (left, *others)]
                return reduce(pc.and_kleene, map(_compare, ops, sides, sides[1:]))
        raise CubanzError(f"Cannot read {option('where', self.text)}. {HELP}")


def _apply(op: ast.AST, *values: Operand) -> Operand:
    return pc.call_function(OPERATORS[type(op)], values)


def _compare(op: ast.AST, left: Operand, right: Operand) -> Operand:
    """A number is rounded as a float32 column was, so that `r <= 19.8` keeps a stored 19.8."""
    for column, number in ((left, right), (right, left)):
        if (
            isinstance(number, pa.Scalar)
            and column.type in (pa.float32(), pa.uint64())
            and not isinstance(number.as_py(), str)
        ):
            exact = column.type == pa.float32() or (isinstance(number.as_py(), int) and number.as_py() >= 0)
            number = number.cast(column.type, safe=False) if exact else number
            left, right = (column, number) if column is left else (number, column)
    return _apply(op, left, right)


def _real(value: Operand) -> Operand:
    return value.cast(pa.float64(), safe=False)


def _comparable(column: np.ndarray) -> pa.Array:
    array = to_arrow(column)
    if pa.types.is_floating(array.type):
        return pc.if_else(pc.is_nan(array), None, array)
    return pc.utf8_trim_whitespace(array) if pa.types.is_string(array.type) else array
