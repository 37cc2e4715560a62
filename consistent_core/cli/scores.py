"""The command that ranks judged entries."""

from argparse import Namespace

from consistent_core.cli.files import check_files, ratings_in, titles_for, write
from consistent_core.cli.messages import note
from consistent_core.files.writing import write_tables
from consistent_core.judges.fair_scores import fair_scores


def scores(options: Namespace) -> None:
    check_files(options)
    marks = ratings_in(options.ratings, options)
    with_titles = titles_for(marks.items, options)
    fair = fair_scores(marks, options.consistency, options.shrinkage)
    if options.judges:
        write_tables([fair.judges()], options.judges, options.raw)
    if options.residuals:
        worst = fair.largest_residuals(options.n)
        write_tables([with_titles(worst, worst.entry)], options.residuals, options.raw)
    write([with_titles(fair, fair.entry)], options)
    for sentence in fair.notes:
        note(sentence)
