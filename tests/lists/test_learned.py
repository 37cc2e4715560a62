"""What the learned lists find, and what cannot move them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from benchmarks.list_data import ListData
from consistent_core.lists import learned
from consistent_core.storage.archive import read_archive, write_archive


def genre_ratings(seed=0):
    """Each of 300 users rates mostly within one of six genres, and item i is of genre i % 6."""
    rng = np.random.default_rng(seed)
    is_own = np.arange(300)[:, None] % 6 == np.arange(180) % 6
    users, items = np.nonzero(rng.random(is_own.shape) < np.where(is_own, 0.4, 0.02))
    return users, items, rng.integers(1, 6, users.size).astype(float)


def walks():
    """Each of 400 users steps forward round a ring of 120 items."""
    steps = np.tile(np.arange(8), 400)
    starts = np.random.default_rng(0).integers(120, size=400).repeat(8)
    return np.arange(400).repeat(8), (starts + steps) % 120, steps


USERS, ITEMS, VALUES = genre_ratings()
RATINGS = cc.Ratings.from_triples(USERS, ITEMS, VALUES)


@pytest.fixture(scope="module")
def model():
    return cc.Consistent(cc.SVD(3)).fit(RATINGS)


@pytest.fixture
def learnings(monkeypatch):
    """A list that grows by the number of ratings whenever lists are learned."""
    calls, learn = [], learned.LearnedLists.learn
    monkeypatch.setattr(
        learned.LearnedLists, "learn", lambda whole: calls.append(whole.cells.nnz) or learn(whole)
    )
    return calls


def test_lists_stay_in_the_users_genre(model):
    for top in (
        model.recommend(),
        cc.TopN().fit(cc.Ratings.from_triples(USERS, ITEMS)).recommend(),
    ):
        assert np.mean(top.item % 6 == top.user % 6) > 0.97
    assert model.scorer.lists.learned.ranker.output.any()
    newcomer = model.fold_in(cc.Ratings.from_triples([0, 0], [2, 8], [5, 4])).recommend()
    assert np.mean(newcomer.item % 6 == 2) >= 0.8


def test_three_users_get_what_goes_with_their_items():
    clicks = cc.Ratings.from_triples(
        list("aabbbccc"), ["tea", "jam"] * 2 + ["bun", "ink", "pen", "nib"]
    )
    top = cc.TopN().fit(clicks).recommend(["a", "nobody"], n=1, reasons=True)
    assert top.item.tolist() == ["bun", "jam"]
    assert top.because[0] in ("tea", "jam")
    assert top.because[1] is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["shift", "unit", "affine", "order", None])
def test_no_permitted_change_of_scale_moves_a_list(kind, seed):
    (users, items, values), rng = genre_ratings(seed), np.random.default_rng(seed)
    changed = values ** rng.uniform(0.2, 5, 300)[users] if kind in ("order", None) else values
    changed = changed * (1 if kind == "shift" else rng.uniform(0.1, 10, 300)[users])
    changed = changed + (0 if kind == "unit" else rng.uniform(-50, 50, 300)[users])
    model = cc.Consistent(cc.SVD(3), kind) if kind else cc.TopN()
    before, after = (
        model.fit(cc.Ratings.from_triples(users, items, given)).recommend(reasons=True)
        for given in (values, changed)
    )
    assert_array_equal(after.item, before.item)
    assert_allclose(after.list_score, before.list_score, atol=2e-3)


@pytest.mark.parametrize("timed", [False, True])
def test_input_order_and_threads_change_no_bit(timed, threads):
    order = np.random.default_rng(0).permutation(USERS.size)
    times = np.random.default_rng(1).integers(5, size=USERS.size) if timed else None
    tops = []
    for count, rows in ((1, slice(None)), (3, order)):
        threads(count)
        given = USERS[rows], ITEMS[rows], VALUES[rows], None, times[rows] if timed else None
        tops.append(cc.TopN().fit(cc.Ratings.from_triples(*given)).recommend())
    assert tops[0].to_frame().equals(tops[1].to_frame())


@pytest.mark.parametrize("familiarity", [1, 0.4])
def test_limits_leave_no_list_short(model, familiarity):
    allowed = np.arange(5, 180, 6)  # none is among the leading candidates of genre 0
    barred = [(0, item) for item in allowed[:10]]
    top = model.recommend([0], 1000, allowed, barred, familiarity)
    assert set(top.item) == set(allowed[10:]) - set(ITEMS[USERS == 0])
    assert len(top) == len(set(top.item))


def test_reasons_come_from_the_history_and_scores_fall(model):
    top = model.recommend(n=170, reasons=True)
    assert list(top.columns) == ["user", "rank", "item", "score", "because", "list_score"]
    rated = set(zip(USERS.tolist(), ITEMS.tolist(), strict=True))
    assert set(zip(top.user.tolist(), top.because, strict=True)) <= rated
    assert (np.diff(top.list_score)[np.diff(top.user) == 0] <= 0).all()
    first = top.rank <= 5
    assert np.mean(top.because[first].astype(int) % 6 == top.item[first] % 6) > 0.95


def test_the_first_list_learns_once_and_a_fit_never(learnings, tmp_path):
    model = cc.Consistent(cc.SVD(3)).fit(RATINGS)
    model.recommend(familiarity=0)
    model.save(tmp_path / "bare", lists=False)
    assert not learnings
    with ThreadPoolExecutor(4) as pool:
        top, *_ = pool.map(lambda _: model.recommend(), range(4))
    model.fold_in(RATINGS).recommend()
    model.save(tmp_path / "whole")
    for twin in (cc.load(tmp_path / "whole"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.recommend().item, top.item)
    assert len(learnings) == 1
    assert_array_equal(cc.load(tmp_path / "bare").recommend().item, top.item)


def test_large_data_are_sampled_and_everybody_is_served(learnings, monkeypatch):
    monkeypatch.setattr(learned, "MOST_RATINGS", RATINGS.nnz // 2)
    monkeypatch.setattr(learned, "_ENOUGH_HELD_OUT", 10)
    top = cc.TopN().fit(RATINGS).recommend()
    assert learnings == [pytest.approx(RATINGS.nnz / 2, rel=0.02)]
    assert len(top) == 3000
    assert np.mean(top.item % 6 == top.user % 6) > 0.9


def test_with_times_the_list_leads_with_what_comes_next(tmp_path):
    users, items, steps = walks()
    model = cc.TopN().fit(cc.Ratings.from_triples(users, items, times=steps))
    expected = (items[steps == 7] + 1) % 120
    assert np.mean(model.recommend(n=1).item == expected) > 0.95
    model.save(tmp_path / "model")
    visit = cc.Ratings.from_triples([0] * 3, [90, 49, 50], times=[1, 2, 3])
    assert cc.load(tmp_path / "model").fold_in(visit).recommend(n=1).item == [51]
    assert len(model.fold_in(cc.Ratings.from_triples([0, 0], [49, 50])).recommend()) == 10


def test_only_the_order_of_times_matters(tmp_path):
    users, items, steps = walks()
    steps, tops = steps + users % 50, []
    for times in (steps, np.exp(steps), steps / 7 - 100, 2**62 + steps):
        cc.TopN().fit(cc.Ratings.from_triples(users, items, times=times)).save(tmp_path / "model")
        tops.append(cc.load(tmp_path / "model").recommend().to_frame())
    assert all(top.equals(tops[0]) for top in tops)


def full_table(users, items):
    return np.arange(users).repeat(items), np.tile(np.arange(items), users)


ODD_SHAPES = {
    "one rating": full_table(1, 1),
    "one item": full_table(1100, 1),
    "one user": full_table(1, 1100),
    "full": full_table(40, 30),
    "one rating each": (np.arange(1100), np.arange(1100) % 30),
    "nothing shared": (np.arange(1100) // 2, np.arange(1100)),
    "a huge history": (np.append(USERS, [300] * 2100), np.append(ITEMS, range(2100))),
}


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("shape", ODD_SHAPES)
def test_odd_shapes_give_whole_lists(shape, timed):
    users, items = ODD_SHAPES[shape]
    values, times = np.random.default_rng(0).integers(3, size=(2, users.size))
    ratings = cc.Ratings.from_triples(users, items, values, times=times if timed else None)
    model, unrated = cc.TopN().fit(ratings), ratings.shape[1] - np.bincount(users)
    top = model.recommend(reasons=True)
    assert_array_equal(np.bincount(top.user, minlength=unrated.size), unrated.clip(max=10))
    assert np.isfinite(top.list_score).all()
    for given in (None, [-0.5]):
        newcomer = model.fold_in(cc.Ratings.from_triples([0], [0], times=given))
        assert sorted(newcomer.recommend(n=10**9).item) == list(range(1, ratings.shape[1]))


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("signals regression sources", lambda a: a + 1),
        ("signals regression lengths", lambda a: a + 1),
        ("signals regression weights", lambda a: a[:-1]),
        ("signals low_rank vectors", lambda a: a[:, :16].copy()),
        ("signals taste filters", lambda a: a[:3]),
        ("signals counts", lambda a: a * np.nan),
        ("signals low_rank vectors", lambda a: a + np.inf),
        ("ranker hidden", lambda a: a * np.nan),
        ("short_history", lambda a: np.nan),
    ],
)
def test_altered_lists_are_refused(model, tmp_path, path, change):
    model.save(tmp_path / "model")
    content, (*parents, name) = read_archive(tmp_path / "model"), path.split()
    fields = content["lists"]["fields"]
    for parent in parents:
        fields = fields[parent]["fields"]
    fields[name] = change(fields[name])
    write_archive(tmp_path / "model", content)
    with pytest.raises(cc.InputError, match="altered"):
        cc.load(tmp_path / "model")


def test_a_callers_model_is_compared_by_its_own_scores():
    class Noise:
        def fit(self, ratings):
            return self

        def predict(self, users, items):
            return np.random.default_rng(0).random(len(users))

    result = cc.compare({"own": Noise(), "wrapped": cc.Consistent(Noise())}, RATINGS, test=0.2)
    assert result.ndcg[0] < result.ndcg[1] / 3


@pytest.mark.parametrize(
    ("name", "least"),
    [("ml-100k", 0.46), ("douban", 0.15), ("flixster", 0.14), ("ml-1m-sequence", 0.18)],
)
def test_quality_on_real_data(data, name, least):
    real = ListData(name)
    ndcg, _ = real.quality(real.lists_of(cc.TopN().fit(real.ratings()), 10))
    assert least <= ndcg <= 1.2 * least


@pytest.mark.parametrize(("accounts", "most"), [(20, 0.01), (100, 0.1)])
def test_fake_accounts_reach_few_lists(published_split, accounts, most):
    moves = cc.gaming_experiment(cc.TopN(), published_split("ml-100k")[0], accounts=accounts)
    assert moves.lists_with_item[-1] < most


def test_an_unknown_users_list_falls_by_the_scores_it_shows():
    model = cc.WithoutUsers(cc.Consistent(cc.TopN()), [0]).fit(RATINGS)
    assert (np.diff(model.recommend([-1], n=100).score) <= 1e-6).all()


def test_a_folded_in_top_n_keeps_its_lists_since_it_has_nothing_else(tmp_path):
    folded = cc.TopN().fit(RATINGS).fold_in(cc.Ratings.from_triples([0, 0], [2, 8]))
    folded.save(tmp_path / "model", lists=False)
    assert_array_equal(cc.load(tmp_path / "model").recommend().item, folded.recommend().item)
