"""Codes for "missing", and typos, among the ratings."""

import numpy as np
import pytest

from consistent_core import InputError, read_ratings
from consistent_core.files.scales import check_scale

RNG = np.random.default_rng(0)
STARS = RNG.choice([1, 2, 3, 4, 5], 300, p=[0.06, 0.11, 0.27, 0.34, 0.22])


def check(*parts, users=None, **options):
    values = np.concatenate(parts).astype(float)
    users = np.arange(values.size) % 7 if users is None else users
    check_scale(values, lambda row, problem: InputError(problem), users=users, **options)


@pytest.mark.parametrize(
    ("ratings", "odd"),
    [
        *((STARS, [code]) for code in (99, -999, -1, -9, 9, 55, 9999)),
        (STARS, [98, 99, 99]),
        (STARS, [99, -1]),
        (STARS, [99] * 2000),
        (STARS - 1, [-1] * 20),
        (6 - STARS, [77]),
        ([9, 6, 5, 8, 4, 8, 5, 3], [77]),
        ([7, 8, 8, 7, 8, 7, 8], [88]),
        ([0, 1] * 20, [99]),
        ([-1, 1] * 20, [-999]),
        (RNG.uniform(-10, 10, 500).round(2), [99] * 300),
        (RNG.integers(0, 101, 500), [999]),
        (np.tile(STARS, 1000), [77]),
    ],
)
def test_a_value_far_outside_is_refused(ratings, odd):
    with pytest.raises(InputError, match=f"^{odd[0]} .*--missing {odd[0]}.*--scale"):
        check(ratings, odd)
    check(ratings, odd, scale=(-1e4, 1e4))


@pytest.mark.parametrize(
    "values",
    [
        STARS,
        STARS - 3,
        [0] * 500 + [*STARS + 5],
        [-1, 1] * 50,
        [-1, 0, 1, 2] * 50,
        [5, 6, 6, 7, 10],
        [70, 75, 80, 90, 20],
        [3],
        [-3, -2, -1, *RNG.integers(0, 41, 500) / 4],
        RNG.normal(size=5000),
        [*RNG.geometric(0.5, 300), 500],
        [1] * 200 + [2] * 30 + [3] * 8 + [300],
        RNG.lognormal(2, 2, 1000).round(1),
    ],
)
def test_scales_counts_and_amounts_pass(values):
    check(values)


def test_counts_with_long_tails_pass():
    rng = np.random.default_rng(1)
    for size in [30, 200, 3000] * 30:
        check(rng.zipf(rng.uniform(1.5, 3), size))


def test_a_column_named_like_a_count_passes():
    check(STARS, [900], name="play_count")


@pytest.mark.parametrize("own", [[20, 60, 100], [10, 50], [-50, -40], [99]])
def test_a_user_on_a_scale_of_their_own_passes(own):
    check(STARS, own, users=np.r_[np.arange(STARS.size) % 7, [7] * len(own)])


def test_a_given_scale_is_enforced():
    with pytest.raises(InputError, match=r"^6 .* 1 to 5"):
        check(STARS, [6], scale=(1, 5))


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    ("cell", "missing"),
    [("99", 99), ("99.0", "99"), ("0", 0), ("Abstain", "abstain"), ("", ""), ("-1", [7, -1])],
)
def test_missing_rows_leave_no_trace(saved, cell, missing):
    text = f"zed,x,{cell}\n1,7,4\n1,8,3\n1,8,{cell}\n2,7,5\n"
    ratings = read_ratings(saved(text), missing=missing)
    assert [c.tolist() for c in ratings.to_triples()] == [[1, 1, 2], [7, 8, 7], [4, 3, 5]]


def test_the_line_of_a_typo_is_quoted_after_missing_rows(saved):
    text = "judge,a,b,c\nann,9,pass,5\nbob,8,77,4\ncy,8,5,3\n"
    with pytest.raises(InputError, match=r"line 3 \('bob,8,77,4'\): 77"):
        read_ratings(saved(text), wide=True, missing="pass")
    assert read_ratings(saved(text), wide=True, missing=["pass", 77]).nnz == 7


def test_a_matrix_is_checked_too(tmp_path):
    table = STARS.reshape(30, 10).copy()
    table[3, 4] = 99
    np.savez(path := tmp_path / "m.npz", table)
    with pytest.raises(InputError, match="user 3, item 4: 99"):
        read_ratings(path)
    assert read_ratings(path, missing=99).nnz == 299


def test_a_typo_beside_the_highest_of_few_marks_is_no_scale_of_its_own():
    with pytest.raises(InputError, match=r"^777 "):
        check([85, 70, 90, 777, 80, 66], users=np.arange(3).repeat(2))
