import numba
import numpy as np
import pytest

import consistent_core as cc
from consistent_bindings import arrays
from consistent_bindings.arrays import restore_kernel, score_kernel, select_kernel
from consistent_core.canonical import form as forms
from samples import all_pairs, awkward_stars, stars

KINDS = ["shift", "unit", "affine", "order"]


def csr_arrays(table):
    matrix = cc.Ratings.from_dense(table).to_sparse()
    return matrix.indptr, matrix.indices, matrix.data, matrix.shape[1]


def whole_factors(users=23, items=70, rank=4):
    """Small integers: products are exact in float32, and many of them tie."""
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, (length, rank)).astype(np.float32) for length in (users, items)]


def best_by_sorting(scores, barred, n):
    return [item for item in np.argsort(-scores, kind="stable") if item not in barred][:n]


def read_only(*given):
    for array in given:
        array.flags.writeable = False
    return given


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shrinkage", [0.0, 3.0])
def test_the_form_is_the_packages_own_and_restores_the_ratings(kind, shrinkage):
    table = awkward_stars()
    indptr, indices, values, width = csr_arrays(table)
    canonical, scales = arrays.canonicalize(indptr, indices, values, width, kind, shrinkage)
    form = cc.canonicalize(table, kind, shrinkage)
    np.testing.assert_array_equal(canonical, form.ratings.to_triples()[2])
    np.testing.assert_array_equal(scales.row, form.row)
    users = np.arange(len(table)).repeat(np.diff(indptr))
    restored = arrays.restore(scales, users, indices, canonical)
    expected = form.restore(users, indices, canonical) if kind == "order" else values
    np.testing.assert_allclose(restored, expected, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_restoring_follows_the_formula_on_any_number_of_threads(kind, threads):
    form = cc.canonicalize(stars(), kind)
    users, items = all_pairs(form.ratings.shape)
    values = np.random.default_rng(1).normal(size=users.size)
    row, col = form.row[users], form.col[items]
    spread = form.spread[users] if kind in ("affine", "order") else 1
    expected = row * col * values if kind == "unit" else row + spread * (col + values)
    for count in (1, 3):
        threads(count)
        restored = arrays.restore(form.scales, users, items, values)
        np.testing.assert_allclose(restored, expected, atol=1e-12)
        np.testing.assert_array_equal(form.restore(users, items, values), restored)
        with_stranger = form.restore([*users, 99], [*items, 0], [*values, 1])
        np.testing.assert_array_equal(with_stranger[:-1], restored)


def test_scipys_arrays_reach_the_solver_uncopied_even_if_read_only(monkeypatch):
    indptr, indices, values, width = csr_arrays(stars())
    assert indices.dtype == np.int32
    seen, solve = [], forms.solve_offsets

    def spy(blocks, *settings):
        seen.append(blocks)
        return solve(blocks, *settings)

    monkeypatch.setattr(forms, "solve_offsets", spy)
    canonical, _ = arrays.canonicalize(*read_only(indptr, indices, values), width)
    assert np.shares_memory(seen[0].indices, indices)
    assert np.shares_memory(seen[0].values, values)
    assert not np.shares_memory(canonical, values)


def test_unsorted_rows_keep_their_order_and_are_left_alone():
    indptr, indices, values, width = csr_arrays(stars())
    rows = np.arange(indptr.size - 1).repeat(np.diff(indptr))
    order = np.lexsort([np.random.default_rng(0).random(rows.size), rows])
    expected, _ = arrays.canonicalize(indptr, indices, values, width)
    found, _ = arrays.canonicalize(indptr, *read_only(indices[order], values[order]), width)
    np.testing.assert_array_equal(found, expected[order])


@pytest.mark.parametrize("index", [np.int8, np.uint16, np.int64, np.uint64, ">i4"])
def test_other_dtypes_and_strides_are_converted(index):
    indptr, indices, values, width = csr_arrays(stars())
    expected, _ = arrays.canonicalize(indptr, indices, values, width)
    strided = values.astype(np.float32).repeat(2)[::2]
    found, _ = arrays.canonicalize(list(indptr), indices.astype(index), strided, width)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 2], [0, 3], [1, 2], 3), "index 3 is outside"),
        (([0, 2], [0, -1], [1, 2], 3), "index -1 is outside"),
        (([0, 3], [0, 1], [1, 2], 3), "indptr"),
        (([0, 2, 1], [0, 1], [1, 2], 3), "indptr"),
        (([], [], [], 3), "indptr"),
        (([0, 0], [], [], 3), "no ratings"),
        (([0, 2], [1, 1], [1, 2], 3), "user 0 rated item 1 twice"),
        (([0, 2], [0, 1], [1, np.nan], 3), "user 0, item 1"),
        (([0, 2], [0, 1], [1], 3), "values has shape"),
        (([0, 2], [0.0, 1.0], [1, 2], 3), "must hold integers"),
        (([0, 2], [0, 1], ["1", "2"], 3), "real numbers"),
        (([0, 2], [0, 1], [1, 2], 10**12), "would need"),
        (([0, 2], [0, 1], [1, -2], 3, "unit"), "negative"),
        (([0, 2], [0, 1], [1, 2], 3, "log"), "kind"),
    ],
)
def test_a_bad_matrix_is_refused(arguments, message):
    with pytest.raises(cc.InputError, match=message):
        arrays.canonicalize(*arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_are_dot_products(dtype, threads):
    threads(3)
    left, right = (part.astype(dtype) for part in whole_factors())
    users, items = all_pairs((len(left), len(right)))
    np.testing.assert_array_equal(arrays.score(left, right, users, items), (left @ right.T).ravel())
    assert arrays.score(left, right, [], []).shape == (0,)


@pytest.mark.parametrize(
    ("users", "items", "message"),
    [
        ([-1], [0], "user -1 is outside 0 to 39"),
        ([40], [0], "user 40 is outside"),
        ([0], [30], "item 30 is outside 0 to 29"),
        ([0], np.array([-1], np.int32), "item -1 is outside"),
        ([0], [0, 1], "same length"),
        ([[0]], [[0]], "flat"),
    ],
)
def test_bad_pairs_are_refused(users, items, message):
    with pytest.raises(cc.InputError, match=message):
        arrays.score(*whole_factors(40, 30), users, items)
    with pytest.raises(cc.InputError, match=message):
        arrays.restore(cc.canonicalize(stars()).scales, users, items, [0.0])


def test_nan_and_mismatched_parts_are_refused():
    scales, (left, right) = cc.canonicalize(stars(), "affine").scales, whole_factors()
    with pytest.raises(cc.InputError, match=r"\[1\] is nan"):
        arrays.restore(scales, [0, 1], [0, 1], [0, np.nan])
    with pytest.raises(cc.InputError, match="spread has shape"):
        arrays.restore(scales._replace(spread=np.ones(2)), [5], [0], [0])
    with pytest.raises(cc.InputError, match="item_factors has shape"):
        arrays.score(left, right[:, :2], [0], [0])
    with pytest.raises(cc.InputError, match="both or neither"):
        arrays.top_n(left, right, indices=[0])
    with pytest.raises(cc.InputError, match="indptr has 2 entries"):
        arrays.top_n(left, right, 3, [0, 1], [0])
    right[4, 1] = np.nan
    with pytest.raises(cc.InputError, match=r"item_factors\[4, 1\] is nan"):
        arrays.top_n(left, right)
    with pytest.raises(cc.InputError, match=r"scores\[0\] is nan"):
        arrays.score(left, right, [0], [4])


@pytest.mark.parametrize("n", [1, 7, 10**9])
def test_lists_match_a_full_sort(n):
    left, right = read_only(*whole_factors())
    offsets = np.arange(len(right)) % 3
    table = stars(len(left), len(right))
    table[2], table[5] = 1, np.nan
    indptr, indices, _, _ = csr_arrays(table)
    lists = arrays.top_n(left, right, n, *read_only(indptr, indices), offsets)
    for user, scores in enumerate(left @ right.T + offsets):
        expected = best_by_sorting(scores, indices[indptr[user] : indptr[user + 1]], n)
        own = slice(*lists.indptr[user : user + 2])
        assert lists.items[own].tolist() == expected
        np.testing.assert_array_equal(lists.scores[own], scores[expected])


def test_lists_without_exclusions_users_or_items():
    left, right = whole_factors()
    np.testing.assert_array_equal(arrays.top_n(left, right, 1).items, (left @ right.T).argmax(1))
    assert arrays.top_n(left[:0], right).indptr.tolist() == [0]
    assert arrays.top_n(left[:2], right[:0]).indptr.tolist() == [0, 0, 0]


@pytest.mark.parametrize("n", [0, 1, 6, 100])
def test_the_select_kernel_matches_a_full_sort(n):
    scores = np.random.default_rng(n).integers(-4, 5, 40).astype(np.float64)
    scores[[3, 8, 20]] = np.nan, -np.inf, np.inf
    barred, out = np.array([30, 1, 1, 7], np.int32), np.empty(n, np.int64)
    expected = best_by_sorting(scores, [3, *barred], n)
    assert select_kernel(*read_only(scores), barred, out) == len(expected)
    assert out.tolist() == expected + [-1] * (n - len(expected))


def test_the_kernels_run_inside_the_callers_own_compiled_code():
    @numba.njit(nogil=True)
    def serve(scales, left, right, user, rated, best, predictions):
        users, items = np.full(len(right), user), np.arange(len(right))
        score_kernel(left, right, users, items, predictions)
        restore_kernel(scales, users, items, predictions, predictions)
        return select_kernel(predictions, rated, best)

    indptr, indices, values, width = csr_arrays(stars())
    _, scales = arrays.canonicalize(indptr, indices, values, width)
    left, right = whole_factors(40, width)
    rated, best, predictions = indices[indptr[4] : indptr[5]], np.empty(5, int), np.empty(width)
    assert serve(scales, left, right, 4, rated, best, predictions) == 5
    np.testing.assert_allclose(predictions, scales.row[4] + scales.col + right @ left[4])
    assert best.tolist() == best_by_sorting(predictions, rated, 5)


def test_the_kernels_release_the_gil():
    assert all(k.targetoptions["nogil"] for k in (restore_kernel, score_kernel, select_kernel))
