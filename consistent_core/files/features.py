"""A file of what is known about items, as a matrix of numbers."""

import numpy as np
import scipy.sparse

from consistent_core.data.columns import is_index_name, name_words
from consistent_core.data.ids import Ids
from consistent_core.errors import InputError
from consistent_core.files.cells import as_numbers
from consistent_core.files.matching import Tell, as_integers
from consistent_core.files.rows import MISSING_MARKS, is_number
from consistent_core.files.sheets import Coded
from consistent_core.files.side_files import id_list, keyed_sheet
from consistent_core.files.sources import FilePath
from consistent_core.runtime.arrays import Array

_NO_FEATURES = {"title", "id", "url", "uri"}


def read_features(
    path: FilePath, items: Ids, encoding: str | None = None, tell: Tell | None = None
) -> tuple[Array, scipy.sparse.csr_array]:
    """Item ids, new ones included, and a row of features for each.

    A blank number counts as its column's mean. Text gives a 0/1 column for each category, and `|`
    separates several. Titles, other ids, and text that differs in nearly every row are left out.
    """
    sheet, key = keyed_sheet(path, items, 2, encoding)
    words = {k: name_words(sheet.label(k)) for k in sheet.used if not is_index_name(sheet.label(k))}
    wanted = [k for k, w in words.items() if w != ["name"] and _NO_FEATURES.isdisjoint(w[-1:])]
    wanted = [k for k in wanted if k != key]
    labels, *columns = sheet.read({key: "id"} | dict.fromkeys(wanted, "text"))
    listed, blocks = id_list(sheet, labels, items, tell), []
    for k, column in zip(wanted, columns, strict=True):
        assert isinstance(column, Coded)
        filled = np.array([text.casefold() not in MISSING_MARKS for text in column.texts])
        numeric = np.array(list(map(is_number, column.texts)))
        if numeric[column.codes].sum() > 0.9 * filled[column.codes].sum():
            numbers = as_numbers(column, sheet.label(k), sheet.error, sheet.reading, blanks=True)
            blocks.append(np.nan_to_num(numbers, nan=float(np.nanmean(numbers)))[:, None])
            continue
        tags = [
            {*map(str.strip, text.split("|"))} - {""} if full else ()
            for text, full in zip(column.texts, filled, strict=True)
        ]
        places = {tag: at for at, tag in enumerate(sorted({tag for own in tags for tag in own}))}
        indices = [places[tag] for own in tags for tag in own]
        arrays = np.ones(len(indices)), np.array(indices, int), np.cumsum([0, *map(len, tags)])
        block = scipy.sparse.csr_array(arrays, (len(tags), len(places)))[column.codes]
        if len(places) < 0.9 * block.nnz or any(len(own) > 1 for own in tags):
            blocks.append(block)
    if not blocks:
        raise InputError(f"{sheet.name} has no column of numbers or categories beside its ids")
    rows = list(range(listed.ids.size))
    if listed.typed.dtype == object and not items.are_text:  # such an item could never be named
        rows = [k for k, n in enumerate(as_integers(listed.typed.tolist(), items)) if n is not None]
    matrix = scipy.sparse.hstack([scipy.sparse.csr_array(block) for block in blocks], "csr")
    return listed.ids[rows], matrix[rows]
