"""The commands, their options and their help. Nothing here imports NumPy or Numba."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from consistent_core import __version__
from consistent_core.canonical.forms import KINDS
from consistent_core.cli.options.files import add_reading, add_writing
from consistent_core.cli.options.forms import add_form
from consistent_core.cli.options.scores import add_scores
from consistent_core.cli.options.values import Distinct, Once, count, literal, setting
from consistent_core.errors import InputError
from consistent_core.models.registry import MODELS

DEFAULT_MODEL = "bayes"
LISTS_ALONE = "top-n"
DEFAULT_SHRINKAGE = 5.0

_RATINGS = "a file of user, item and any rating (text, Parquet, .xlsx, ...), or - for stdin"
_SOURCE = f"{_RATINGS}; or a model saved by fit"
_EXAMPLES = {
    "demo": [""],
    "recommend": [
        "ratings.csv -n 5 --names movies.csv",
        "clicks.csv --time-column timestamp --reasons",
        "films.model --new-ratings newcomers.csv -o lists.parquet",
    ],
    "similar": ["ratings.csv -n 5 --names movies.csv"],
    "predict": ["ratings.csv pairs.csv -o predictions.csv"],
    "evaluate": ["ratings.csv --model svd --model bayes", "train.csv --test test.csv --json"],
    "fit": ["ratings.csv -o films.model", "ratings.csv --model als --set sweeps=20 -o als.model"],
    "canonicalize": ["ratings.csv --consistency unit"],
    "scores": [
        "marks.xlsx --wide --top 3 --report ranking.html",
        "marks.csv --criteria Tech,Pitch --weights Tech=2 -o ranking.xlsx",
    ],
    "audit": ["ratings.csv --model svd --consistency affine"],
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(**options, formatter_class=formatter, allow_abbrev=False)
        self.register("action", None, Once)  # the action of an option that names none

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(parser.prog, __version__)
        parser.exit()


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The options. `run` names the command's function; a model option not given is None."""
    parser = _Parser(
        prog="consistent-core",
        description="Predictions, lists and rankings that nobody can sway by rescaling ratings.",
        epilog=_examples([f"{name} {uses[0]}" for name, uses in _EXAMPLES.items()]),
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: str, summary: str, ratings: str | None = _RATINGS) -> argparse.ArgumentParser:
        name = run.split(".")[1]
        epilog = _examples([f"{name} {use}" for use in _EXAMPLES[name]])
        sub = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        sub.set_defaults(run=run)
        sub.add_argument("-q", "--quiet", action="store_true", help="no progress and no notes")
        sub.add_argument("--threads", type=count, metavar="N", help="default: every core")
        if ratings:
            sub.add_argument("ratings", metavar="RATINGS", help=ratings)
            add_reading(sub)
        return sub

    command("demo.demo", "see it work on generated ratings", ratings=None)
    _add_recommend(command("serving.recommend", "list each user's best unrated items", _SOURCE))
    _add_similar(command("serving.similar", "list the items most like each item", _SOURCE))
    _add_predict(command("serving.predict", "predict ratings for (user, item) pairs", _SOURCE))
    _add_evaluate(command("analysis.evaluate", "measure and compare models on held-out ratings"))
    fit = command("serving.fit", "fit a model and save it, with its training ratings")
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="where to save it")
    fit.add_argument("--no-lists", action="store_true", help="leave learning lists to each use")
    _add_model(fit)
    add_form(command("analysis.canonicalize", "write the ratings in canonical form"))
    add_scores(command("scores.scores", "rank entries that different judges marked"))
    audit = command("analysis.audit", "test which changes of scale a model withstands")
    audit.add_argument("--gaming", action="store_true", help="also try to move others' lists")
    audit.add_argument("--json", action="store_true", help="print JSON")
    _add_model(audit)
    return parser.parse_args(argv)


def _add_recommend(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", type=count, default=10, help="items in each list (default 10)")
    add("--users", metavar="FILE", help="serve these users only, one id a line")
    add("--items", metavar="FILE", help="choose among these items only, one id a line")
    add("--exclude", metavar="FILE", help="(user, item) pairs to leave out")
    add("--reasons", action="store_true", help="add the rated item that earned each place")
    _add_familiarity(parser)
    _add_new_ratings(parser)
    _add_model(parser)
    add_writing(parser)


def _add_similar(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", type=count, default=10, help="items in each list (default 10)")
    add("--items", metavar="FILE", help="the items to ask about, one id a line (default: all)")
    add_writing(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pairs", metavar="PAIRS", help="a file of user and item")
    parser.add_argument("--no-clip", action="store_true", help="do not clip to the ratings' range")
    _add_new_ratings(parser)
    _add_model(parser)
    add_writing(parser)


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    held_out = "a fifth of RATINGS, the latest with --time-column"
    add("--test", metavar="FILE", help=f"test ratings (default: {held_out})")
    add("--folds", type=count, metavar="K", help="cross-validate in K folds")
    add = parser.add_argument
    add("-n", type=count, default=10, help="items in each list that is judged (default 10)")
    add("--threshold", type=float, help="the least test rating that is a hit (4 on five stars)")
    add("--json", action="store_true", help="print JSON: an object, or a list for several models")
    _add_familiarity(parser)
    _add_model(parser, several=True)


def _add_familiarity(parser: argparse.ArgumentParser) -> None:
    text = "from 1, the learned lists (default), to 0, the predicted rating alone"
    parser.add_argument("--familiarity", type=float, default=1.0, metavar="F", help=text)


def _add_new_ratings(parser: argparse.ArgumentParser) -> None:
    text = "serve the users in this file of ratings instead, without a refit"
    parser.add_argument("--new-ratings", metavar="FILE", help=text)
    text = "take that file as their whole history; by default stored ratings count too"
    parser.add_argument("--replace-history", action="store_true", help=text)


def _add_model(parser: argparse.ArgumentParser, several: bool = False) -> None:
    add = parser.add_argument_group("model").add_argument
    names = f"{', '.join(MODELS)} (default {DEFAULT_MODEL}, or {LISTS_ALONE} for events)"
    if several:
        add("--model", action=Distinct, choices=MODELS, metavar="NAME", help=f"{names}; repeatable")
    else:
        add("--model", choices=MODELS, metavar="NAME", help=names)
    add("--rank", type=literal, help="the number of factors; svd also takes auto")
    add("--consistency", choices=(*KINDS, "none"), help="default shift, or unit for nmf")
    add("--shrinkage", type=float, metavar="S", help=f"of items (default {DEFAULT_SHRINKAGE:g})")
    add("--seed", type=int, help="for the model, and for splits and the audit (default 0)")
    add("--set", type=setting, action=Distinct, metavar="NAME=VALUE", help="any other setting")
    add("--user-graph", metavar="FILE", help="(user, user, weight) links, for pagerank")
    add("--item-graph", metavar="FILE", help="(item, item, weight) links, for pagerank")
    add("--item-features", metavar="FILE", help="numbers and categories for each item, for bayes")


def _examples(uses: list[str]) -> str:
    return "examples:\n" + "\n".join(f"  consistent-core {use}".rstrip() for use in uses)
