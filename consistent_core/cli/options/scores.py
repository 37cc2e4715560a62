"""The options of `scores`."""

import argparse
import csv

from consistent_core.cli.options.forms import add_form
from consistent_core.cli.options.values import count


def add_scores(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the contest").add_argument
    add("--judge-column", dest="judge", metavar="C", help="its name, or its position from 0")
    add("--entry-column", dest="entry", metavar="C", help="likewise; with --wide, give just one")
    add("--criteria", metavar="A,B", help="the columns of marks, or the one that names a criterion")
    add("--weights", type=_weights, metavar="A=2,B=1", help="of the criteria (default 1 each)")
    add("--category-column", dest="category", metavar="C", help="rank within these categories")
    add("--bias-column", dest="bias", metavar="C", help="test whether marks are higher where true")
    add("--top", type=count, metavar="K", help="add each entry's chance of being in the top K")
    add("--exact", action="store_true", help="least squares: no judge's leniency moves any rank")
    add("--report", metavar="FILE.html", help="also write a page that explains the ranking")
    add("--judges", metavar="FILE", help="also write each judge's leniency, agreement and bias")
    add("--residuals", metavar="FILE", help="also write the marks that fit worst")
    add("-n", type=count, default=10, help="how many of those marks (default 10)")
    add_form(parser)


def listed_names(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes."""
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _weights(text: str) -> list[tuple[str, float]]:
    pairs = [part.rpartition("=") for part in listed_names(text)]
    try:
        weights = [(name.strip(), float(number)) for name, _, number in pairs]
    except ValueError:
        weights = []
    if not weights or not all(name for name, _ in weights):
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER,NAME=NUMBER, not {text!r}")
    return weights
