"""The command that ranks judged entries."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from consistent_core.canonical.kind import kind_named
from consistent_core.cli.files import check_files, titles_for, write
from consistent_core.cli.marks import contest_in
from consistent_core.cli.messages import note
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_number
from consistent_core.files.sheets import named
from consistent_core.files.writing import is_workbook, write_tables, write_workbook
from consistent_core.judges.contest import Contest
from consistent_core.judges.fair_scores import FairScores
from consistent_core.judges.panel import Method
from consistent_core.judges.readable import readable_tables
from consistent_core.judges.report import report_page
from consistent_core.runtime.atomic import replacing
from consistent_core.runtime.permissions import as_private_as

_MOST_MARKS_IN_WORKBOOK = 100_000


def scores(options: Namespace) -> None:
    check_files(options)
    shrinkage = check_number("--shrinkage", options.shrinkage)
    method = Method(kind_named(options.consistency), shrinkage, pooled=not options.exact)
    contest = contest_in(options)
    with_titles = titles_for(next(iter(contest.marks.values())).items, options)
    fair = FairScores(contest, method, _weights(options, contest), options.top)
    for sentence in fair.notes[len(fair.warnings) :]:
        note(sentence)
    ranking = _titled(fair, with_titles)
    if options.judges:
        write_tables([_judges(fair)], options.judges, options.raw)
    with as_private_as(options.ratings):  # these show who gave which mark
        if options.residuals:
            worst = _titled(fair.largest_residuals(options.n), with_titles)
            write_tables([worst], options.residuals, options.raw)
        if options.report:
            _write_report(fair, ranking, options)
        if options.output and is_workbook(options.output):
            tables = readable_tables(fair, options.n, _MOST_MARKS_IN_WORKBOOK)
            sheets = {title: _titled(table, with_titles) for title, table in tables.items()}
            write_workbook({**sheets, "Notes": _notes(fair, tables)}, options.output)
            return
    write([ranking], options)


def _weights(options: Namespace, contest: Contest) -> dict[Any, float] | None:
    """The weights by criterion, whose names may be typed as loosely as a column's."""
    if options.weights is None:
        return None
    names, weights = list(contest.marks), {}
    for name, weight in options.weights:
        place = named([str(criterion) for criterion in names], name)
        weights[name if place is None else names[place]] = weight
    if len(weights) < len(options.weights):
        raise InputError("--weights gives one criterion two weights")
    return weights


def _titled(table: Table, with_titles: Callable[..., Table]) -> Table:
    """Titles follow the ranking's group, where programs that count columns expect them."""
    if "entry" not in table.columns:
        return table
    columns = with_titles(table, table.entry).columns
    names = list(table.columns)
    if "title" in columns:
        names.insert(names.index("group") + 1 if "group" in names else len(names), "title")
    return Table({name: columns[name] for name in names})


def _judges(fair: FairScores) -> Table:
    judges = fair.judges()
    if fair.standings.flagged is None:
        return judges
    biases, columns = fair.biases(), dict(judges.columns)
    places = fair.standings.panel.marks.users.positions(biases.judge[1:])
    for name in ("effect", "standard_error", "p_value"):
        columns[f"bias_{name}"] = np.full(len(judges), np.nan)
        columns[f"bias_{name}"][places] = biases[name][1:]
    return Table(columns)


def _notes(fair: FairScores, tables: dict[str, Table]) -> Table:
    notes, shown = list(fair.notes), len(tables["Corrections"])
    if shown < fair.count.sum():
        notes.append(f"Corrections has only the {shown:,} marks of the entries that moved most.")
    return Table({"note": np.array(notes, object)})


def _write_report(fair: FairScores, ranking: Table, options: Namespace) -> None:
    titles = dict(zip(ranking.entry.tolist(), ranking.columns.get("title", ()), strict=False))
    name = "marks" if options.ratings == "-" else os.path.basename(os.path.abspath(options.ratings))
    page = report_page(fair, name, options.n, titles).encode(errors="replace")
    if options.report == "-":
        sys.stdout.buffer.write(page)
        return
    with replacing(options.report) as draft:
        draft.write_bytes(page)
