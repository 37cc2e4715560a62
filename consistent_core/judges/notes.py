"""What a reader of a ranking must know, in plain sentences."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from consistent_core.data.tables import Table
from consistent_core.judges.influence import upsets
from consistent_core.judges.judge_table import CONTRARY, FLAT
from consistent_core.judges.panel import MOST_WITH_EXACT_ERRORS, Panel
from consistent_core.judges.standings import Standings
from consistent_core.judges.weak_links import weakest_link

_NAMED = 5
_SIGNIFICANT = 0.05
_FLAGS = {
    FLAT: "Flat judges gave every entry the same mark, or nearly, which tells nothing",
    CONTRARY: "Contrary judges gave higher marks where the others gave lower ones",
}


def link_warnings(standings: Standings) -> list[str]:
    """Where entries that compete were marked by panels that hardly overlap, or not at all."""
    panel, found = standings.panel, []
    largest, entries = np.flatnonzero(panel.groups == 0), panel.groups.size
    if standings.splits_a_category(panel.groups):
        found.append(
            f"The panels are unlinked: the entries fall into {panel.groups.max() + 1:,} groups "
            f"that share no judge (the largest has {largest.size:,} of {entries:,}). Scores in "
            "different groups cannot be compared, so ranks are within each group."
        )
    if link := weakest_link(panel.cells, largest):
        sides = np.zeros(entries, bool)
        sides[link.side] = True
        if standings.splits_a_category(sides):
            names = _named(panel.marks.item_ids[link.side[:_NAMED]], link.side.size)
            join = "1 mark joins" if link.marks == 1 else f"{link.marks:,} marks join"
            found.append(
                f"The panels are barely linked: only {join} {link.side.size:,} entries ({names}) "
                f"to the other {largest.size - link.side.size:,}. Little tells a kind panel from "
                "a strong field, so have some judges mark on both sides."
            )
    return found


def remarks(standings: Standings, judges: Table) -> list[str]:
    """All but the warnings."""
    panel, notes = standings.panel, []
    if unmarked := standings.unmarked:
        entries = unmarked + panel.col.size
        notes.append(f"Entries without marks are left out: {unmarked:,} of {entries:,}.")
    if divided := [c for c in standings.criteria if c.divisor != 1]:
        notes.append(
            "The criteria are on different scales, so before they are weighted "
            + ", ".join(f"{c.name} is divided by {c.divisor:g}" for c in divided)
            + ". To count the points as written, multiply each weight by that number."
        )
    if np.ptp(panel.cells.values) == 0 and panel.col.size > 1:
        notes.append("All marks are equal, so every entry ties.")
    elif np.array_equal(standings.ranks, standings.raw_ranks):
        notes.append("The correction changed no rank: the raw means give the same order.")
    notes += _about_errors(panel)
    for flag, meaning in _FLAGS.items():
        if (flagged := judges.judge[judges.flag == flag]).size:
            notes.append(f"{meaning}: {_named(flagged, flagged.size)}.")
    if standings.biases is not None:
        notes.append(_about_bias(standings.biases, panel))
    return notes + _about_upsets(standings)


def _about_errors(panel: Panel) -> list[str]:
    left_out = "Standard errors are left out, and any rank is possible"
    if np.isnan(panel.noise):
        return [
            f"{left_out}: no degrees of freedom are left. The judges overlap too little to tell "
            "noise from quality, so no mark is checked by another."
        ]
    if not panel.has_errors:
        return [
            f"{left_out}: without pooling they are worked out for at most "
            f"{MOST_WITH_EXACT_ERRORS:,} judges or entries, whichever are fewer."
        ]
    if panel.has_spreads:
        return ["Standard errors are approximate: they take each judge's spread as known."]
    return []


def _about_bias(biases: Table, panel: Panel) -> str:
    effect, error, p = biases.effect[0], biases.standard_error[0], biases.p_value[0]
    if not biases.count[0]:
        return "No mark is flagged, so there is no bias to test."
    if np.isnan(p):
        return "Bias cannot be tested: the flagged marks have no others to be compared with."
    unit = " in logarithms" * panel.method.kind.multiplicative
    p_value = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    verdict = "more than chance explains" if p < _SIGNIFICANT else "which may be chance"
    judges = biases.judge[1:][biases.p_value[1:] < _SIGNIFICANT]
    return (
        f"Flagged marks are {abs(effect):.3g} {'lower' if effect < 0 else 'higher'}{unit} than "
        f"others (standard error {error:.2g}, {p_value}), {verdict}. Judges who stand out, "
        f"allowing for the number tested: {_named(judges, judges.size) or 'none'}."
    )


def _about_upsets(standings: Standings) -> list[str]:
    judges, entries = standings.panel.marks.user_ids, standings.panel.marks.item_ids
    changes: dict[tuple[int, int], list[Any]] = {}
    for judge, winner, rival in upsets(standings.panel, standings.fields, standings.ranks):
        changes.setdefault((winner, rival), []).append(judges[judge])
    notes = [
        f"Dropping one judge would change the winner: without {'any one of ' * (len(names) > 1)}"
        f"{_named(names, len(names))}, {entries[rival]} would beat {entries[winner]}."
        for (winner, rival), names in changes.items()
    ]
    if len(notes) > 2 * _NAMED:
        notes[2 * _NAMED :] = [f"There are {len(notes) - 2 * _NAMED:,} more such changes."]
    return notes


def _named(names: Iterable[Any], count: int) -> str:
    more = f" and {count - _NAMED:,} more" if count > _NAMED else ""
    return ", ".join(map(str, list(names)[:_NAMED])) + more
