"""Simulated contests, and a dense twin of the random-effects fit."""

import numpy as np
import scipy.optimize


def contest(seed, judges=12, entries=30, each=3, leniency=1.0, noise=1.0):
    """A table with a row for each judge, and the entries' true quality."""
    rng = np.random.default_rng(seed)
    quality, table = rng.normal(size=entries), np.full((judges, entries), np.nan)
    marks = 6 + quality + rng.normal(0, leniency, (judges, 1)) + rng.normal(0, noise, table.shape)
    for entry in range(entries):
        chosen = rng.choice(judges, each, replace=False)
        table[chosen, entry] = marks[chosen, entry]
    return table[np.isfinite(table).any(axis=1)], quality


def by_entry(scores, name):
    return scores[name][np.argsort(scores.entry)]


def has_note(scores, words):
    return any(words in note for note in scores.notes)


def design_of(table):
    judges, entries = np.nonzero(~np.isnan(table))
    height, width = table.shape
    return np.eye(height)[judges], np.eye(width)[entries], table[judges, entries]


def plain_reml(table):
    """The variances of judges, entries and noise, from the marks' whole covariance matrix."""
    judges, entries, marks = design_of(table)
    parts = np.array([judges @ judges.T, entries @ entries.T, np.eye(marks.size)])

    def deviance(logs):
        covariance = np.tensordot(np.exp(logs), parts, 1)
        ones, solved = np.linalg.solve(covariance, np.column_stack([marks * 0 + 1, marks])).T
        squares = marks @ solved - solved.sum() ** 2 / ones.sum()
        return np.linalg.slogdet(covariance)[1] + np.log(ones.sum()) + squares

    return np.exp(scipy.optimize.minimize(deviance, np.zeros(3), bounds=[(-12, 6)] * 3).x)


def posterior(table, variances):
    """Means and covariances of the scores, and then the same for the leniencies."""
    judges, entries, marks = design_of(table)
    (height, width), noise = table.shape, variances["noise"]
    design = np.column_stack([np.ones(marks.size), judges, entries])
    penalties = np.repeat([0, 1 / variances["judge"], 1 / variances["entry"]], [1, height, width])
    covariance = np.linalg.inv(design.T @ design / noise + np.diag(penalties))
    mean = covariance @ design.T @ marks / noise
    scores = np.hstack([np.ones((width, 1)), np.full((width, height), 1 / height), np.eye(width)])
    leniency = np.pad(np.eye(height) - 1 / height, [(0, 0), (1, width)])
    return [part for c in (scores, leniency) for part in (c @ mean, c @ covariance @ c.T)]
