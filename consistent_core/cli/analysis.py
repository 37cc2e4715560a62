"""The commands that report on ratings and on models."""

import json
from argparse import Namespace
from typing import Any

from consistent_core.canonical.form import canonicalize as form_of
from consistent_core.cli.choice import Choice
from consistent_core.cli.files import check_files, ratings_in, titles_for, write
from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.evaluation.audit import audit as audit_model
from consistent_core.evaluation.compare import compare
from consistent_core.evaluation.gaming import gaming_experiment

_HELD_OUT = 0.2


def evaluate(options: Namespace) -> None:
    choice = Choice(options)
    if options.folds and options.time is not None:
        raise InputError("--folds are drawn at random, and --time-column splits by time: give one")
    check_files(options)
    ratings = ratings_in(options.ratings, options)
    protocol: dict[str, Any]
    if options.test:
        protocol = {"test": ratings_in(options.test, options, like=ratings)}
    elif options.folds:
        protocol = {"folds": options.folds}
    else:
        protocol = {"test": _HELD_OUT, "by": "random" if ratings.times is None else "time"}
    comparison = compare(
        choice.models(ratings),
        ratings,
        n=options.n,
        threshold=options.threshold,
        familiarity=options.familiarity,
        seed=options.seed or 0,
        **protocol,
    )
    if not options.json:
        print(comparison)
        return
    *models, popularity = comparison.to_records()
    records = [{**record, "popularity": popularity} for record in models]
    print(json.dumps(records if len(records) > 1 else records[0], indent=2))


def audit(options: Namespace) -> None:
    choice = Choice(options)
    check_files(options)
    ratings = ratings_in(options.ratings, options)
    model, seed = choice.model(ratings), options.seed or 0
    verdict = audit_model(model, ratings, seed)
    text, record = str(verdict), verdict.to_dict()
    if options.gaming:
        moves = gaming_experiment(model, ratings, seed=seed)
        text += f"\n\nHow far other people move when some users game it:\n{moves.to_text()}"
        record["gaming"] = {name: column.tolist() for name, column in moves.columns.items()}
    print(json.dumps(record, indent=2) if options.json else text)


def canonicalize(options: Namespace) -> None:
    check_files(options)
    ratings = ratings_in(options.ratings, options)
    with_titles = titles_for(ratings.items, options)
    form = form_of(ratings, options.consistency, options.shrinkage)
    users, items, values = form.ratings.to_triples()
    write([with_titles(Table({"user": users, "item": items, "canonical": values}), items)], options)
