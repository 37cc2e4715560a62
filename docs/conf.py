"""Sphinx builds the manual, and the reference from the docstrings: sphinx-build -W docs site"""

from pygments.lexers.special import TextLexer

import consistent_core

project = "consistent_core"
release = consistent_core.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
autodoc_default_options = {"members": True}
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
default_role = "code"
html_theme = "furo"


def setup(app):
    app.add_lexer("csv", TextLexer)  # Pygments has none
