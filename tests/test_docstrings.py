"""The examples in docstrings run. They may use `cubanz`, `np`, and the demo's `train`, `test` and `model`."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import cubanz
from cubanz.workflows.demo import demo_catalogs

NEED_EXTRAS = ("cubanz.integrations.", "cubanz.__main__", "cubanz._core")
MODULES = [
    found.name for found in pkgutil.walk_packages(cubanz.__path__, "cubanz.") if not found.name.startswith(NEED_EXTRAS)
]
EXAMPLES = [
    example
    for name in MODULES
    for example in doctest.DocTestFinder().find(importlib.import_module(name))
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = demo_catalogs()
    example.globs = {
        "cubanz": cubanz,
        "np": np,
        "train": train,
        "test": test,
        "model": cubanz.load(demo_folder / "demo.cubanz"),
    }
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example).failed == 0
