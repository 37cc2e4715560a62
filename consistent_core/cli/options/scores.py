"""The options of `scores`."""

import argparse

from consistent_core.cli.options.forms import add_form
from consistent_core.cli.options.values import count


def add_scores(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--judges", metavar="FILE", help="also write each judge's leniency and noise")
    add("--residuals", metavar="FILE", help="also write the marks that fit worst")
    add("-n", type=count, default=10, help="how many of those marks (default 10)")
    add_form(parser)
