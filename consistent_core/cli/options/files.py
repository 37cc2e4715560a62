"""The options for reading and writing files."""

import argparse


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    for role in ("user", "item", "rating"):
        add(f"--{role}-column", dest=role, metavar="C", help="its name, or its position from 0")
    add("--time-column", dest="time", metavar="C", help="likewise; times are used only if named")
    add("--skip-column", dest="skip", action="append", metavar="C", help="leave out; repeatable")
    rules = ("raise", "last", "mean", "sum", "count")
    add("--duplicates", choices=rules, help="repeated pairs (default: count events, else raise)")
    add("--missing", action="append", metavar="VALUE", help="stands for no rating; repeatable")
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the range of valid ratings")
    add("--wide", action="store_true", help="a row for each user, a column for each item")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--encoding", help="of text files that are not UTF-8, such as cp1252")
    add("--delimiter", metavar="TEXT", help="between cells, or tab or space (default: detected)")
    add("--header", type=int, metavar="LINE", help="its number, or 0 for none (default: detected)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")


def add_writing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("writing").add_argument
    add("-o", "--output", metavar="OUT", help="CSV, .parquet or .xlsx (default: stdout)")
    add("--names", metavar="FILE", help="add titles from this file of item and title")
    add("--names-encoding", metavar="NAME", help="of that file alone, such as cp1252")
    add("--raw", action="store_true", help="no apostrophe before text that looks like a formula")
