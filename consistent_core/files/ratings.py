"""Reading a file of ratings, whatever its format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data.checks import duplicate_rule
from consistent_core.data.ids import factorize
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, InputTypeError
from consistent_core.files.accounts import Account
from consistent_core.files.cells import as_numbers
from consistent_core.files.layout import ratings_layout
from consistent_core.files.matching import Tell, matching
from consistent_core.files.matrices import Matrix
from consistent_core.files.options import Choice, Reading, option
from consistent_core.files.scales import check_scale
from consistent_core.files.sheets import Sheet
from consistent_core.files.sources import FilePath
from consistent_core.files.tables import open_table
from consistent_core.files.triples import read_triples
from consistent_core.files.wide import read_wide


def read_ratings(
    path: FilePath,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    duplicates: str | None = None,
    wide: bool = False,
    encoding: str | None = None,
    *,
    time: Choice = None,
    missing: Any = None,
    scale: Sequence[float] | None = None,
    skip: Any = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    like: Ratings | None = None,
    new_users: bool = False,
) -> Ratings:
    """Ratings or events from text, JSON Lines, Parquet, a workbook, Matrix Market or `.npz`.

    Ids stay as typed. Where a file is ambiguous, the error names the option that settles it.

    Parameters
    ----------
    path : str or path
        A file, which may be gzipped or zipped; a folder of parts; a pipe; or "-" for stdin.
    user, item, rating, time : str or int, default=None
        A column's name, or its position from 0. Times are read only if named. `rating=False`
        reads events, and `user=False` numbers the rows of a wide table.
    duplicates : {"raise", "last", "mean", "sum", "count"}, default=None
        For a repeated pair. By default events are counted, and ratings are refused.
    wide : bool, default=False
        Whether the table has a row for each user and a column for each item.
    encoding : str, default=None
        The codec of a text that is neither UTF-8 nor starts with a byte-order mark.
    missing : number, str or a list of them, default=None
        Values that stand for no rating, such as 99, "abstain" or "".
    scale : (low, high), default=None
        The lowest and the highest rating. Without it, a value far from the others is refused.
    skip : str, int or a list of them, default=None
        Columns to leave out.
    sheet : str, default=None
        The sheet to read, in a workbook that has several.
    delimiter, header, decimal : str, int and str, default=None
        The text between cells, the header's line number (0 for none), and "." or ",".
    like : Ratings, default=None
        Ids take the types that they have there. Text that cannot be one of its integers becomes
        an integer that it does not use.
    new_users : bool, default=False
        As for `fold_in`: users stay as typed, and a header without one means one newcomer.
    """
    duplicate_rule(duplicates)
    if like is not None and not isinstance(like, Ratings):
        raise InputTypeError(f"like must be Ratings, not {type(like).__name__}")
    reading = Reading(encoding, delimiter, header, decimal, sheet, bool(wide), missing, scale, skip)
    choices = {"user": user, "item": item, "rating": rating, "time": time}
    table = open_table(path, reading, partial(ratings_layout, names=choices.values()))
    return ratings_of(table, choices, duplicates, like, new_users)[0]


def ratings_of(
    table: Sheet | Matrix,
    choices: Mapping[str, Choice],
    duplicates: str | None = None,
    like: Ratings | None = None,
    new_users: bool = False,
    tell: Tell | None = None,
) -> tuple[Ratings, Account]:
    """The ratings in an open table, whose columns are chosen by role, and what to say of them."""
    given = [role for role, choice in choices.items() if choice is not None]
    if isinstance(table, Matrix):
        if given:
            raise InputError(f"{table.name} holds a matrix, which has no {given[0]} column")
        ratings, account = _from_matrix(table, duplicates), Account()
    elif not table.reading.wide:
        ratings, account = read_triples(table, choices, duplicates, like, new_users)
    elif extra := [option(role) for role in given if role != "user"]:
        raise InputError(
            f"a wide table has no item or rating column, nor times: leave out {extra[0]}"
        )
    else:
        ratings, account = read_wide(table, choices.get("user"), duplicates)
    if like is None:
        return ratings, account
    users = ratings.user_ids if new_users else matching(ratings.user_ids, like.users, tell)
    items = matching(ratings.item_ids, like.items, tell)
    if users is ratings.user_ids and items is ratings.item_ids:
        return ratings, account
    cells = ratings.by_user
    (user_ids, rows), (item_ids, columns) = factorize(users, "user"), factorize(items, "item")
    codes = user_ids, rows[cells.row_positions()], item_ids, columns[cells.indices]
    rule = "sum" if ratings.are_events else duplicates
    matched = Ratings.from_codes(*codes, cells.values, rule, ratings.times)
    return replace(matched, are_events=ratings.are_events), account


def _from_matrix(matrix: Matrix, duplicates: str | None) -> Ratings:
    cells, is_sparse = matrix.cells, scipy.sparse.issparse(matrix.cells)
    ratings = Ratings.from_sparse(cells, duplicates) if is_sparse else Ratings.from_dense(cells)

    def complain(cell: int, problem: str) -> InputError:
        return InputError(f"{matrix.name}, {ratings.describe_cell(cell)}: {problem}")

    values = as_numbers(ratings.by_user.values, "rating", complain, matrix.reading)
    check_scale(values, complain, matrix.reading.scale, ratings.by_user.row_positions())
    if not (kept := ~np.isnan(values)).any():
        raise InputError(f"there are no ratings in {matrix.name}: all are missing")
    return ratings if kept.all() else ratings.subset(kept)
