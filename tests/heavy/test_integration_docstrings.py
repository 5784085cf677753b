"""The examples in docstrings that need extras, with the same names to hand as in tests/test_docstrings.py."""

import doctest
import importlib

import numpy as np
import pytest

import cubanz
from cubanz.workflows.demo import demo_catalogs


@pytest.mark.parametrize("name", ["dask", "rail"])
def test_examples(name, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = demo_catalogs()
    model = cubanz.load(demo_folder / "demo.cubanz")
    names = {"cubanz": cubanz, "np": np, "train": train, "test": test, "model": model}
    result = doctest.testmod(importlib.import_module(f"cubanz.integrations.{name}"), globs=names)
    assert result.attempted and not result.failed
