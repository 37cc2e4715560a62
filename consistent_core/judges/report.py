"""One self-contained page about a ranking, for readers who are not statisticians."""

import math
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from consistent_core.data.tables import Table
from consistent_core.judges.fair_scores import FairScores
from consistent_core.judges.readable import column_decimals, decimals, readable_tables

_MOST_ROWS = 2_000  # of a table: a browser slows down, and nobody reads on
_MOST_MARKS = 5_000
_FEWEST_IN_FIELD = 10

Row = dict[str, Any]


def report_page(scores: FairScores, name: str, residuals: int, titles: dict[Any, str]) -> str:
    """The page as HTML. `name` heads it, and `titles` has longer names for some entries."""
    import jinja2

    tables = readable_tables(scores, residuals, _MOST_MARKS)
    standings, panel, places = scores.standings, scores.standings.panel, decimals(scores)
    judges = tables["Judges"]
    flagged_first = np.lexsort((-judges.leniency, judges.flag == ""))[:_MOST_ROWS]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(figure=_figure, chance=_chance, p_value=_p_value)
    source = files("consistent_core.judges").joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        name=name,
        titles=titles,
        places=places,
        judge_places=column_decimals(scores, judges)["leniency"],
        marks=panel.cells.nnz,
        judge_count=len(judges),
        entry_count=len(scores),
        moved=int(np.count_nonzero(scores.rank != scores.raw_rank)),
        top=scores.top,
        warnings=scores.warnings,
        notes=scores.notes[len(scores.warnings) :],
        fields=list(_fields(tables["Ranking"], np.sort(standings.fields))),
        criteria=standings.criteria,
        corrections=list(_by_entry(tables["Corrections"], tables["Ranking"])),
        judges=_rows(judges, flagged_first),
        surprises=[row for row in _rows(tables["Surprising marks"]) if row["residual"]],
        biases=_rows(tables["Bias"], slice(_MOST_ROWS)) if "Bias" in tables else [],
        method=panel.method,
        has_spreads=panel.has_spreads,
        has_errors=panel.has_errors,
        spreads={part: math.sqrt(variance) for part, variance in scores.variances.items()},
    )


def _rows(table: Table, chosen: Any = slice(None)) -> list[Row]:
    cells = (column[chosen].tolist() for column in table.columns.values())
    return [dict(zip(table.columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _fields(ranking: Table, fields: Any) -> Iterator[Row]:
    """The rows of each set of entries that compete, or the best of them in a large contest."""
    sizes = np.bincount(fields)[: _MOST_ROWS // _FEWEST_IN_FIELD]
    most = len(ranking) if len(ranking) <= _MOST_ROWS else _MOST_ROWS // sizes.size
    has_groups = ranking.group.max() > 1
    for start, size in zip((sizes.cumsum() - sizes).tolist(), sizes.tolist(), strict=True):
        rows = _rows(ranking, slice(start, start + min(size, most)))
        heading = [str(rows[0]["category"])] if "category" in rows[0] else []
        heading += [f"group {rows[0]['group']}"] if has_groups else []
        yield {"heading": ", ".join(heading), "rows": rows, "size": size}


def _by_entry(corrections: Table, ranking: Table) -> Iterator[Row]:
    explained = set(corrections.entry.tolist())
    shown = [k for k, entry in enumerate(ranking.entry.tolist()) if entry in explained]
    entries = {row["entry"]: row for row in _rows(ranking, shown)}
    for entry, rows in groupby(_rows(corrections), itemgetter("entry")):
        marks = list(rows)
        counted = [row["correction"] for row in marks if not math.isnan(row["correction"])]
        yield {**entries[entry], "marks": marks, "correction": sum(counted) / max(len(counted), 1)}


def _figure(value: float, places: int, sign: str = "") -> str:
    if math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:{sign}z,.{places}f}".replace("-", "\N{MINUS SIGN}")


def _chance(share: float) -> str:
    """Draws never prove a certainty."""
    if math.isnan(share):
        return "\N{EN DASH}"
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else _figure(p, 3 if p < 0.1 else 2)
