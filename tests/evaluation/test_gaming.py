import numpy as np
import pytest
from outsiders import ItemTotals, UserMeans

import consistent_core as cc
from consistent_core.evaluation.gaming import gaming_experiment
from samples import awkward_stars, predict_all, stars

TABLE = stars(60, 40)
STOPPED = {
    None: set(),
    "shift": {"inflate"},
    "unit": {"deflate"},
    "affine": {"inflate", "deflate", "stretch"},
    "order": {"inflate", "deflate", "stretch", "bend"},
}


def harmless(result):
    return set(result.change[(result.largest_move < 1e-4) & (result.lists_changed == 0)])


@pytest.mark.parametrize("users", [None, [4]])
@pytest.mark.parametrize("kind", STOPPED)
def test_each_form_stops_its_changes_and_no_others(kind, users):
    model = cc.Consistent(cc.SVD(3), kind, 5) if kind else cc.SVD(3)
    result = gaming_experiment(model, TABLE, users)
    assert harmless(result) == {"none"} | STOPPED[kind]
    assert result.users.tolist() == [0, *[1 if users else 6] * 4, 10]


def test_the_figures_match_a_refit_by_hand():
    result = gaming_experiment(cc.SVD(3), TABLE, [0, 1, 2], n=5, item=7)
    inflated = TABLE + (np.arange(60) < 3)[:, None]
    models = [cc.SVD(3).fit(table) for table in (TABLE, inflated)]
    before, after = (predict_all(model, TABLE.shape)[3:] for model in models)
    gaps = np.abs(after - before)[np.isnan(TABLE[3:])] / np.nanstd(TABLE)
    before, after = (model.recommend(range(3, 60), 5).item.reshape(-1, 5) for model in models)
    replaced = [len(set(new) - set(old)) / 5 for old, new in zip(before, after, strict=True)]
    assert [column[1] for column in list(result.columns.values())[2:]] == pytest.approx(
        [
            gaps.max(),
            gaps.mean(),
            (before != after).any(axis=1).mean(),
            np.mean(replaced),
            (after == 7).any(axis=1).mean(),
        ]
    )


@pytest.mark.parametrize("kind", ["shift", "unit", "affine", "order"])
def test_accounts_that_push_an_item_are_not_stopped(kind):
    model, middling = cc.Consistent(cc.Fill(), kind), np.nanmean(TABLE, axis=0).argsort()[20]
    result = gaming_experiment(model, TABLE, item=middling, accounts=30, n=3, familiarity=0)
    assert result.lists_with_item[0] == 0
    assert result.lists_with_item[-1] > 0.4


def test_the_callers_models_with_text_ids_and_empty_rows():
    users, items, values = cc.Ratings.from_dense(TABLE).to_triples()
    named, model = cc.Ratings.from_triples(users.astype(str), items, values), UserMeans()
    result = gaming_experiment(model, named, ["9"], familiarity=0)
    assert harmless(result) == set(result.change)
    assert model.means is None
    ranking = gaming_experiment(cc.Consistent(ItemTotals(), "unit"), awkward_stars())
    assert harmless(ranking) == {"none", "deflate", "stretch"}  # from 0, a stretch is a scaling


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"users": [99]}, "user 99 has no ratings"),
        ({"users": []}, "at least one user"),
        ({"users": range(60)}, "nobody outside"),
        ({"item": 99}, "item 99 has no ratings"),
        ({"accounts": 0}, "accounts must be"),
        ({"accounts": 10**12}, "would need"),
        ({"ratings": np.ones((3, 3))}, "no scale"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(cc.InputError, match=message):
        gaming_experiment(**{"model": cc.Fill(), "ratings": TABLE, **options})
