import pickle

import numpy as np
import pandas
import polars
import pyarrow
import pytest

import consistent_core as cc
from consistent_core.runtime.progress import reporting_to
from samples import awkward_stars

TERMS = [
    [(0,)],
    [(1,), (0,)],
    [(0,), (1,), (2,)],
    [(2,), (3,), (1,), (0,)],
    [(0, 2), (1,)],
    [(0, 2), (0, 3), (1,)],
    [(0,), (0, 2), (1,), (1,), (2, 3, 0), (3,)],
]


def sample(count=400, sizes=(25, 14, 4, 3), seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(sizes, size=(count, len(sizes))), rng.uniform(1, 5, count)


def design(coords, terms):
    levels = [np.unique(coords[:, term], axis=0, return_inverse=True)[1].ravel() for term in terms]
    return np.hstack([np.eye(codes.max() + 1)[codes] for codes in levels])


def largest_mean(coords, residuals):
    levels = [np.unique(axis, return_inverse=True)[1] for axis in coords.T]
    return max(np.abs(np.bincount(k, residuals) / np.bincount(k)).max() for k in levels)


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("count", [30, 400])
@pytest.mark.parametrize("kind", ["shift", "unit"])
def test_matches_dense_least_squares_where_the_data_decide(terms, count, kind):
    coords, values = sample(count + 200)
    forth, back = (np.log, np.exp) if kind == "unit" else (np.asarray, np.asarray)
    rows = design(coords, terms)
    inverse = np.linalg.pinv(rows[:count], 1e-10)
    expected = rows @ inverse @ forth(values[:count])
    determined = np.abs(rows @ inverse @ rows[:count] - rows).max(axis=1) < 1e-8
    unseen = rows @ ~rows[:count].any(axis=0) > 0

    form = cc.fit_tensor(coords[:count], values[:count], kind, terms)
    table = form.explain(coords)
    np.testing.assert_allclose(form.canonical, back(forth(values) - expected)[:count], atol=1e-8)
    np.testing.assert_allclose(table.prediction[determined], back(expected)[determined], atol=1e-7)
    np.testing.assert_array_equal(table.status == "determined", determined)
    np.testing.assert_array_equal(table.status == "unseen", unseen)
    np.testing.assert_array_equal(np.isnan(form.predict(coords, "nan")), unseen)
    np.testing.assert_array_equal(form.predict(coords), table.prediction)
    assert np.isfinite(table.prediction).all()


@pytest.mark.filterwarnings("ignore:.*zeros", "ignore:.*are 0")
@pytest.mark.parametrize("kind", ["shift", "unit"])
def test_two_terms_are_the_matrix_form(kind):
    table = awkward_stars()
    table[:20, 15:] = table[20:, :15] = np.nan
    table[2] *= 0
    users, items, values = cc.Ratings.from_dense(table).to_triples()
    model = cc.Consistent(cc.Fill(), kind, 0).fit(table)
    form = cc.fit_tensor(np.column_stack([users, items]), values, kind)
    pairs = np.array([(user, item) for user in set(users) for item in set(items)])
    np.testing.assert_allclose(form.canonical, model.form.ratings.to_triples()[2], atol=1e-8)
    np.testing.assert_allclose(form.predict(pairs), model.predict(*pairs.T), atol=1e-8)


def test_a_unit_for_each_user_and_genre_changes_only_their_predictions():
    coords, values = sample()
    units = np.random.default_rng(1).lognormal(0, 3, (25, 4))[coords[:, 0], coords[:, 2]]
    plain, scaled = (
        cc.fit_tensor(coords, v, "unit", [(0, 2), (1,)]) for v in (values, values * units)
    )
    np.testing.assert_allclose(scaled.canonical, plain.canonical, rtol=1e-8)
    np.testing.assert_allclose(scaled.predict(coords), units * plain.predict(coords), rtol=1e-8)


def test_an_unseen_combination_gets_the_users_level_and_the_genres():
    users, items = np.indices((6, 9)).reshape(2, -1)
    coords, values = np.column_stack([users, items, items // 3]), users**2 + np.sqrt(items)
    held = (users == 2) & (items // 3 == 1)
    form = cc.fit_tensor(coords[~held], values[~held], terms=[(0, 2), (1,)])
    np.testing.assert_allclose(form.predict(coords[held]), values[held])
    assert set(form.explain(coords[held]).status) == {"unseen"}
    with pytest.raises(cc.UnknownIdError, match=r"row 0 has \(2, 1\) for term \(0, 2\)"):
        form.predict(coords[held], unknown="raise")


def test_a_new_id_is_average_for_what_is_known_about_it():
    users, items = np.indices((6, 9)).reshape(2, -1)
    values = users**2 + np.sqrt(items)
    form = cc.fit_tensor(np.column_stack([users, items, items // 3]), values)
    new_item, new_user, nothing = form.predict([[4, 99, 2], [-1, 5, 1], [99, 99, 99]])
    assert new_item == pytest.approx(values[(users == 4) & (items >= 6)].mean())
    assert new_user == pytest.approx(values[items == 5].mean())
    assert nothing == pytest.approx(values.mean())


def test_the_first_term_holds_the_level_of_each_separate_part():
    coords, values = sample(sizes=(5, 30, 4))
    coords[200:] += 100
    queries = np.column_stack([coords[:50, 0], coords[-50:, 1:]])
    before = cc.fit_tensor(coords, values).explain(queries)
    after = cc.fit_tensor(coords, values + 10 * (np.arange(400) < 200)).predict(queries)
    assert set(before.status) == {"undetermined"}
    np.testing.assert_allclose(after, before.prediction + 10)


def slow_coordinates(shape, count=30_000, length=3_000):
    rng = np.random.default_rng(0)
    spots = rng.integers(length, size=count)

    def near():
        return rng.permutation(length + 4)[spots + rng.integers(4, size=count)]

    users, anyone = 2 * spots + rng.integers(2, size=count), rng.integers(2 * length, size=count)
    columns = {
        "two terms with repeats": [users, near()],
        "with the largest": [users, near(), rng.integers(5, size=count)],
        "between the others": [anyone, near(), near()],
        "all three": [users, near(), near()],
        "in pieces": [users, spots // 500 * 10**6 + near(), spots // 100 + (anyone < 30)],
    }
    return np.column_stack(columns[shape])


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize(
    "shape",
    ["two terms with repeats", "with the largest", "between the others", "all three", "in pieces"],
)
def test_slowly_mixing_data_converge_in_few_steps(shape, noise):
    coords, steps = slow_coordinates(shape), []
    values = np.sin(coords).sum(axis=1) + noise * np.random.default_rng(1).normal(size=len(coords))
    with reporting_to(lambda *step: steps.append(step)):
        form = cc.fit_tensor(coords, values)
    assert largest_mean(coords, form.canonical) < 1e-9
    assert len(steps) < 250
    assert set(form.explain(coords).status) == {"determined"}


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_order_threads_and_size_change_only_rounding(size, threads):
    coords, values = sample()
    expected = cc.fit_tensor(coords, values).canonical
    threads(3)
    coords.flags.writeable = values.flags.writeable = False
    found = cc.fit_tensor(coords[::-1], size * values[::-1]).canonical
    np.testing.assert_allclose(found[::-1] / size, expected, atol=1e-8)


@pytest.mark.parametrize("library", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_frames_and_text(library):
    coords, values = sample(sizes=(25, 14, 4))
    columns = {"user": [f"u{k}" for k in coords[:, 0]], "film": coords[:, 1], "day": coords[:, 2]}
    expected = cc.fit_tensor(coords, values, terms=[(0, 2), (1,)]).predict(coords)
    form = cc.fit_tensor(library(columns), values, terms=[("user", "day"), ("film",)])
    form = pickle.loads(pickle.dumps(form))
    rows = list(zip(*columns.values(), strict=True))
    for queries in (library(dict(reversed(columns.items()))), rows):
        np.testing.assert_allclose(form.predict(queries), expected, atol=1e-8)
    np.testing.assert_allclose(form.predict(rows[0]), expected[:1])
    assert form.predict([]).shape == (0,)
    with pytest.raises(cc.InputError, match="axis 'user' ids are strings"):
        form.predict(coords)


def test_levels_add_up_to_the_predictions():
    coords, values = sample()
    form = cc.fit_tensor(coords, values, terms=[(2, 3, 0), (1,)])
    cells, films = form.levels(0), form.levels(1)
    queries = np.column_stack([cells.axis_0, np.full(len(cells), 5), cells.axis_2, cells.axis_3])
    np.testing.assert_allclose(form.predict(queries, "raise"), cells.offset + films.offset[5])
    assert cells.count.sum() == 400


@pytest.mark.parametrize("share", [0.2, 1])
def test_zeros_stay_zero_under_unit(share):
    coords, values = sample()
    zero = (coords[:, 0] == 3) | (np.arange(400) < 400 * share)
    with pytest.warns(UserWarning, match="use 'shift'"):
        form = cc.fit_tensor(coords, np.where(zero, 0, values), "unit")
    assert not form.canonical[zero].any()
    assert not form.predict(coords[coords[:, 0] == 3]).any()
    if share < 1:
        rest = cc.fit_tensor(coords[~zero], values[~zero], "unit")
        np.testing.assert_allclose(form.canonical[~zero], rest.canonical, rtol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "affine"}, "kind must be"),
        ({"coords": [0, 1]}, "a column for each axis"),
        ({"coords": [[0, 1], [2]]}, "a column for each axis"),
        ({"coords": [[0, 1.5], [1, 1]]}, "axis 1 id 1.5"),
        ({"coords": [[0, None], [1, "a"]]}, "is missing"),
        ({"values": [1.0]}, "2 rows"),
        ({"values": []}, "not 0"),
        ({"values": [1, np.nan]}, r"nan \(row 1\)"),
        ({"values": [1, -2], "kind": "unit"}, "row 1 has -2"),
        ({"terms": []}, "list of tuples"),
        ({"terms": [0, 1]}, "tuple of axes"),
        ({"terms": [(0, 0)]}, "different axes"),
        ({"terms": [(2,)]}, "no axis 2"),
        ({"terms": [(-1,)]}, "no axis -1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(cc.InputError, match=message):
        cc.fit_tensor(**{"coords": [[0, 1], [1, 1]], "values": [1, 2], **change})


def test_contexts_lower_the_error_on_depaulmovie(data):
    frame = pandas.read_csv(data / "depaulmovie" / "ratings.txt", keep_default_na=False)
    train, test = frame[frame.index % 5 > 0], frame[frame.index % 5 == 0]

    def error(*terms):
        form = cc.fit_tensor(train, train.rating, terms=[*terms, ("itemid",)])
        return np.sqrt(np.mean((form.predict(test).clip(1, 5) - test.rating) ** 2))

    assert 1.17 < error(("userid",)) < 1.27
    assert 1.03 < error(*(("userid", name) for name in ("Time", "Location", "Companion"))) < 1.13
