"""Sphinx's settings. From the project's root: sphinx-build -W -c docs . build/manual

The source folder is the root, so that a link between Markdown files is the same on the site and in the repository.
"""

import cubanz

project = "cubanz"
author = "The cubanz developers"
release = cubanz.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst", "cubanz/data/README.md"]
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_member_order = "bysource"
numpydoc_show_class_members = False  # autodoc lists them in full

html_theme = "nature"
html_show_copyright = False
html_sidebars = {"**": ["searchbox.html", "globaltoc.html"]}
