"""The options of a canonical form."""

import argparse

from consistent_core.canonical.forms import KINDS
from consistent_core.cli.options.files import add_writing


def add_form(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--consistency", choices=list(KINDS), default="shift", help="the form (default shift)")
    add("--shrinkage", type=float, default=0.0, metavar="S", help="of item offsets (default 0)")
    add_writing(parser)
