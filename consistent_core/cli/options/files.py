"""The options for reading and writing files."""

import argparse


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    for role in ("user", "item", "rating"):
        add(f"--{role}-column", dest=role, metavar="C", help="its name, or its position from 0")
    add("--duplicates", choices=("raise", "last", "mean"), default="raise", help="repeated pairs")
    add("--wide", action="store_true", help="a row for each user, a column for each item")
    add("--encoding", help="of text files, such as cp1252 (default: detected)")
    add("--delimiter", metavar="TEXT", help="between cells, or tab or space (default: detected)")
    add("--header", type=int, metavar="LINE", help="its number, or 0 for none (default: detected)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")


def add_writing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("writing").add_argument
    add("-o", "--output", metavar="OUT", help="CSV, or Parquet for .parquet (default: stdout)")
    add("--names", metavar="FILE", help="add titles from this file of item and title")
    add("--raw", action="store_true", help="no apostrophe before text that looks like a formula")
