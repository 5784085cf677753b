import re

import pytest
from manual import HEAVY, PAGES, ROOT, run_examples

import cubanz


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```" in p.read_text(encoding="utf-8")], ids=lambda page: page.name
)
def test_examples_run(page, run, demo_folder):
    assert run_examples(page, run, demo_folder, ["sh"] if page == HEAVY else ["sh", "python"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.rst").read_text(encoding="utf-8")
    assert set(cubanz.__all__) <= set(re.findall(r"(?m)^\.\. auto\w+:: (\w+)$", reference))
