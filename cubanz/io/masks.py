"""Masks that are stored as astropy stores them: a boolean column `NAME.mask` beside the column `NAME`."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing

import numpy as np

from .source import Chunk, Source

MASK = ".mask"


def with_masks(source: Source) -> Source:
    """The table with its mask columns applied and hidden; or the table itself, if it has none."""
    paired = [name + MASK for name in source.names if name + MASK in source.fields]
    if not paired:
        return source
    with closing(source.chunks(paired)) as chunks:
        masks = [name for name, column in next(chunks).items() if column.dtype.kind == "b"]
    return MaskedSource(source, masks) if masks else source


class MaskedSource(Source):
    def __init__(self, source: Source, masks: Sequence[str]) -> None:
        self._source = source
        self._masks = {mask.removesuffix(MASK): mask for mask in masks}
        self.fields = {name: field for name, field in source.fields.items() if name not in masks}
        self.label = source.label
        self.rows = source.rows
        self.path = source.path
        self.part = source.part

    def chunks(self, names: Sequence[str], exact: Collection[str] = ()) -> Generator[Chunk, None, None]:
        masks = {name: self._masks[name] for name in names if name in self._masks}
        for chunk in self._source.chunks([*names, *masks.values()], exact):
            for name, mask in masks.items():
                chunk[name] = np.ma.MaskedArray(chunk[name], np.ma.filled(chunk.pop(mask), True))
            yield chunk
