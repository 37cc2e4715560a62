"""Everyone's top-N lists, selected and written by the workers."""

import os
from collections.abc import Iterator
from typing import Any

import fsspec
import numpy as np
import pyarrow
import pyarrow.parquet

from consistent_bindings.dask.blocks import ClusterBlocks
from consistent_core.data.blocks import ByRow, LocalBlocks
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.models.base import Model, model_of
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array


def recommend_to_parquet(
    model: Model[Any],
    folder: str | os.PathLike[str],
    n: int = 10,
    items: Any = None,
    exclude: Any = None,
    familiarity: float = 1.0,
    storage_options: dict[str, Any] | None = None,
    reasons: bool = False,
) -> int:
    """Write the table of `model.recommend` as one file for each block, and return its length.

    `folder` is a path or an fsspec URL that all workers can write to, and is new or empty.

    Parameters
    ----------
    model : Model
        Fitted to ratings from `from_dask`.
    folder : str or path
    n, items, exclude, familiarity, reasons
        As in `Model.recommend`, with the same defaults.
    storage_options : dict, default=None
        Passed to fsspec.
    """
    scorer = model.scorer
    ratings = scorer.ratings
    if not isinstance(ratings.blocks, ClusterBlocks):
        raise InputError("this model's ratings are not on a cluster: use its recommend method")
    storage, path = fsspec.url_to_fs(os.fspath(folder), **(storage_options or {}))
    if storage.exists(path) and storage.ls(path):
        raise InputError(f"{folder} is not an empty folder: old files would mix with the lists")
    items, exclude = (list(v) if isinstance(v, Iterator) else v for v in (items, exclude))
    request = {"n": n, "items": items, "exclude": exclude, "familiarity": familiarity}
    request["reasons"] = reasons
    item_side = _item_side(scorer)
    # This checks the request, and learns the lists once for all workers.
    model_of(item_side).recommend(**request)
    storage.makedirs(path, exist_ok=True)
    by_row = ByRow(ratings.user_ids), ByRow(np.arange(ratings.shape[0], dtype=np.uint32))
    return ratings.blocks.reduce(_write_lists, *by_row, item_side, request, storage, path)


def _item_side(scorer: Scorer[Any, Any]) -> Scorer[Any, Any]:
    """The fit for its first user alone. Workers fold their own users into that."""
    ratings = scorer.ratings
    first = ratings.blocks.take(np.zeros(1, np.int64))
    return scorer.serving(Ratings(Ids(ratings.user_ids[:1], "user"), ratings.items, first))


def _write_lists(
    indptr: Array,
    indices: Array,
    values: Array,
    users: Array,
    rows: Array,
    scorer: Scorer[Any, Any],
    request: dict[str, Any],
    storage: fsspec.AbstractFileSystem,
    folder: str,
) -> int:
    items = scorer.ratings.items
    block = Ratings(Ids(users, "user"), items, LocalBlocks(indptr, indices, values, len(items)))
    id_types = [_arrow_type(ids) for ids in (block.users, items)]
    types = {"user": id_types[0], "rank": "int64", "item": id_types[1], "score": "float64"}
    if request["reasons"]:
        types |= {"because": id_types[1], "list_score": "float64"}
    schema, length = pyarrow.schema(types), 0
    with (
        storage.open(f"{folder}/part-{rows[0]:010}.parquet", "wb") as file,
        pyarrow.parquet.ParquetWriter(file, schema) as writer,
    ):
        for batch in model_of(scorer.serving(block)).recommend_batches(**request):
            writer.write_table(pyarrow.table(batch.columns, schema))
            length += len(batch)
    return length


def _arrow_type(ids: Ids) -> Any:
    return pyarrow.string() if ids.are_text else pyarrow.from_numpy_dtype(ids.values.dtype)
