"""Files of what is known about items."""

import pytest

import consistent_core as cc
from consistent_core.files.features import read_features

ITEMS = cc.Ratings.from_triples([1, 1], [10, 20], [4, 2]).items


def test_numbers_and_categories(saved):
    text = (
        "movieId,title,genres,year,imdbId,kind,plot\n"
        "10,Up,A|B,2000,5,film,one\n20,Up,B,,6,film,two\n30,Heat,,2010,7,show,three\n"
        "x,Other,A,2005,8,film,four\n"
    )
    ids, matrix = read_features(saved(text), ITEMS)
    assert ids.tolist() == [10, 20, 30]
    assert matrix.toarray().tolist() == [[1, 1, 2000, 1, 0], [0, 1, 2005, 1, 0], [0, 0, 2010, 0, 1]]


def test_titles_alone_are_no_features(saved):
    with pytest.raises(cc.InputError, match="no column of numbers or categories"):
        read_features(saved("item,title\n10,Up\n20,Jaws\n"), ITEMS)


def test_movielens_as_it_is(data):
    ids, matrix = read_features(data / "ml-latest-small" / "movies.csv", ITEMS)
    assert (ids.size, *matrix.shape, matrix[[0]].sum()) == (9742, 9742, 20, 5)
