"""Reading a file of ratings, whatever its format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data.ids import sort_codes
from consistent_core.data.ratings import DUPLICATE_RULES, Ratings
from consistent_core.errors import InputError, InputTypeError, check_choice, check_count
from consistent_core.files.cells import matching
from consistent_core.files.layout import checked_delimiter
from consistent_core.files.matrices import read_matrix_market, read_npz
from consistent_core.files.roles import Choice, find_columns
from consistent_core.files.sources import FilePath, opened
from consistent_core.files.triples import read_parquet_triples, read_text_triples
from consistent_core.files.wide import read_wide_parquet, read_wide_text


def read_ratings(
    path: FilePath,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    duplicates: str = "raise",
    wide: bool = False,
    encoding: str | None = None,
    *,
    delimiter: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    like: Ratings | None = None,
    new_users: bool = False,
) -> Ratings:
    """Ratings from delimited text, Parquet, Matrix Market or `.npz`, gzipped or not.

    `path` may be a pipe, or "-" for standard input. `user`, `item` and `rating` choose columns by
    name, or by position from 0. A `wide` table has a row for each user and a column for each item.
    A repeated pair is an error, unless `duplicates` is "last" or "mean". Ids stay as typed: they
    are integers only if every one in the column is an integer written plainly.

    The `encoding`, `delimiter`, `header` (its line number, or 0 for none) and `decimal` mark are
    found from the file. Where that is ambiguous, the error names the one to give.

    With `like`, ids take the types that they have in those ratings, so that the two match. Text
    that cannot be one of their integers becomes an integer that they do not use. With `new_users`
    as well, as for `fold_in`, this goes for the items only.
    """
    check_choice("duplicates", duplicates, DUPLICATE_RULES)
    delimiter = None if delimiter is None else checked_delimiter(delimiter)
    header = None if header is None else check_count("header", header, least=0)
    decimal = None if decimal is None else check_choice("decimal", decimal, (".", ","))
    if like is not None and not isinstance(like, Ratings):
        raise InputTypeError(f"like must be Ratings, not {type(like).__name__}")
    if wide and (item is not None or rating is not None):
        raise InputError(
            "a wide table (wide=True, --wide) has no item or rating column: leave out item= and "
            "rating= (--item-column and --rating-column)"
        )
    choices = {"user": user, "item": item, "rating": rating}
    with opened(path) as source:
        match source.format, bool(wide):
            case "npz", _:
                ratings = _from_arrays(source.name, read_npz(source), choices, duplicates)
            case "mtx", _:
                matrix = read_matrix_market(source, encoding)
                ratings = _from_arrays(source.name, matrix, choices, duplicates)
            case "parquet", True:
                ratings = read_wide_parquet(source, user, duplicates)
            case "parquet", False:
                ratings = read_parquet_triples(source, choices, duplicates, decimal)
            case _, True:
                source.decode(encoding)
                ratings = read_wide_text(source, user, duplicates, delimiter, header, decimal)
            case _:
                source.decode(encoding)
                ratings = read_text_triples(source, choices, duplicates, delimiter, header, decimal)
    return ratings if like is None else _with_id_types(ratings, like, new_users)


def _from_arrays(name: str, data: Any, choices: Mapping[str, Choice], duplicates: str) -> Ratings:
    if isinstance(data, dict) and len(data) != 1:
        names = list(data)
        columns = find_columns(name, names, range(len(names)), choices)
        users, items, values = (data[names[k]] for k in columns)
        return Ratings.from_triples(users, items, values, duplicates)
    if any(choice is not None for choice in choices.values()):
        raise InputError(f"{name} holds a matrix, which has no user, item or rating column")
    if scipy.sparse.issparse(data):
        return Ratings.from_sparse(data, duplicates)
    return Ratings.from_dense(data.popitem()[1] if isinstance(data, dict) else data)


def _with_id_types(ratings: Ratings, like: Ratings, new_users: bool) -> Ratings:
    users = ratings.user_ids if new_users else matching(ratings.user_ids, like.users)
    items = matching(ratings.item_ids, like.items)
    if users is ratings.user_ids and items is ratings.item_ids:
        return ratings
    cells = ratings.by_user
    return Ratings.from_codes(
        *sort_codes(users, cells.row_positions().astype(np.uint32), "user"),
        *sort_codes(items, cells.indices.copy(), "item"),
        cells.values,
        "raise",
    )
