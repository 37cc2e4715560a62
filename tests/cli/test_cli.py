import csv
import gzip
import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.cli.main import main
from consistent_core.models.registry import MODELS
from samples import stars

RATINGS = cc.Ratings.from_dense(stars())
USERS, ITEMS, VALUES = RATINGS.to_triples()
COMMAND = [sys.executable, "-m", "consistent_core"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    triples = zip(*RATINGS.to_triples(), strict=True)
    (tmp_path / "r.csv").write_text("".join(f"{u},{i},{v:g}\n" for u, i, v in triples))
    (tmp_path / "pairs.csv").write_text("user,item\n3,4\n007,4\n3,4\n")
    return tmp_path


@pytest.fixture
def run(capfd):
    def run(line, status=0):
        found = main(line.split())
        out, err = capfd.readouterr()
        assert found == status, err
        return out, [
            line for line in err.splitlines() if not line.startswith(("Compiling", "read "))
        ]

    return run


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def default_svd():
    return cc.Consistent(cc.SVD(rank=3), item_shrinkage=5).fit(RATINGS)


def test_the_demo_shows_the_guarantee(run):
    out, _ = run("demo")
    assert "affine SVD: 0 of 600" in out
    assert "  SVD: 0 of" not in out


def test_recommend_equals_the_library(run):
    header, *lists = rows(run("recommend r.csv --model svd --rank 3 -n 2")[0])
    top = default_svd().recommend(n=2)
    assert header == ["user", "rank", "item", "score"]
    assert_allclose(np.array(lists, float).T, list(top.columns.values()))


def test_recommend_for_chosen_users_and_items_with_titles(run, folder):
    (folder / "users").write_text("3\nstranger\n")
    (folder / "items").write_text("4\n999\n")
    (folder / "names.csv").write_text('item,title\n4,"=Four, the film"\n')
    out, notes = run(
        "recommend r.csv --model fill --users users --items items --names names.csv "
        "--exclude pairs.csv"
    )
    assert [row[:3] + row[4:] for row in rows(out)[1:]] == [
        ["stranger", "1", "4", "'=Four, the film"]
    ]
    assert "users: user ids that match none in the ratings: 1 of 2" in notes[0]
    assert notes[-1].endswith("who get popular items: 1")


def test_predict_keeps_the_order_and_the_ids_as_typed(run):
    out, notes = run("predict r.csv pairs.csv --model svd --set rank=3")
    assert [row[:2] for row in rows(out)] == [
        ["user", "item"],
        ["3", "4"],
        ["007", "4"],
        ["3", "4"],
    ]
    expected = default_svd().predict([3, -1, 3], 4, clip=True)
    assert_allclose([float(row[2]) for row in rows(out)[1:]], expected)
    assert notes[-1].endswith("predicted from averages: 1")


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_stands_in_for_the_ratings(run, folder, name):
    run(f"fit r.csv --model {name} -o saved")
    assert run("recommend saved")[0] == run(f"recommend r.csv --model {name}")[0]
    (folder / "new.csv").write_text("user,item,rating\nann,1,5\nann,2,1\nann,zzz,3\n")
    out, notes = run("recommend saved --new-ratings new.csv -n 1000")
    assert {(row[0], int(row[2])) for row in rows(out)[1:]} == {
        ("ann", item) for item in range(30) if item not in (1, 2)
    }
    assert notes[-1] == "note: new ratings of unknown items, ignored: 1"


def save(name, **columns):
    pandas.DataFrame(columns).to_csv(name, index=False)


def listed(text):
    return pandas.read_csv(io.StringIO(text))


@pytest.mark.parametrize("values", [None, 0.1 * USERS])
def test_the_lists_alone_serve_events_and_ratings_that_never_vary(run, values):
    save("flat.csv", user=USERS, item=ITEMS, **({} if values is None else {"rating": values}))
    run("fit flat.csv --consistency affine -o saved")
    assert type(cc.load("saved")) is cc.TopN
    record = json.loads(run("evaluate flat.csv --json")[0])
    assert (record["model"], record["rmse"]) == ("top-n", None)


def test_reasons_name_a_rated_item_and_its_title(run, folder):
    save("names.csv", item=range(30), title=[f"Film {k}" for k in range(30)])
    (folder / "users").write_text("3\nstranger\n")
    top = listed(
        run("recommend r.csv --model fill -n 2 --users users --reasons --names names.csv")[0]
    )
    assert list(top)[3:] == ["score", "title", "because", "list_score", "because_title"]
    assert set(top.because[:2]) <= set(ITEMS[USERS == 3])
    assert top.because_title[:2].tolist() == [f"Film {k:.0f}" for k in top.because[:2]]
    assert top[2:][["because", "because_title"]].isna().all(axis=None)


def test_reasons_keep_their_type_in_parquet(run, folder, monkeypatch):
    monkeypatch.setattr("consistent_core.lists.request._ENTRIES_PER_BATCH", 1)
    (folder / "users").write_text("\n".join(map(str, [*range(40), 999])))
    run("recommend r.csv --model fill -n 1 --users users --reasons -o lists.parquet")
    because = pandas.read_parquet("lists.parquet", dtype_backend="numpy_nullable").because
    assert (because.dtype, because.isna().tolist()) == ("Int64", [False] * 40 + [True])


def test_similar_equals_the_library(run, folder):
    (folder / "items").write_text("7\n999\n4\n")
    run("fit r.csv --model fill --no-lists -o saved")
    expected = cc.TopN().fit(RATINGS).similar_items([7, 4], 3).to_frame()
    for source in ("r.csv", "saved"):
        pandas.testing.assert_frame_equal(
            listed(run(f"similar {source} --items items -n 3")[0]), expected
        )
    assert len(listed(run("similar saved -n 2")[0])) == 60


def test_no_lists_makes_a_smaller_file(run):
    run("fit r.csv --model fill -o with")
    run("fit r.csv --model fill -o without --no-lists")
    assert os.path.getsize("without") < os.path.getsize("with")


@pytest.mark.parametrize("others", [[], ["ann"]], ids=["integers", "text"])
def test_new_ratings_add_to_a_known_users_history(run, others):
    unrated = set(range(30)) - set(ITEMS[USERS == 3])
    item = unrated.pop()
    save("new.csv", user=[3, *others], item=item, rating=5)
    line = "recommend r.csv --model fill -n 99 --new-ratings new.csv"
    for option, expected in [("", unrated), ("--replace-history", set(range(30)) - {item})]:
        out, notes = run(f"{line} {option}")
        assert {int(row[2]) for row in rows(out) if row[0] == "3"} == expected
        assert f"known users: 1 of {1 + len(others)}" in notes[0]


def test_a_file_without_users_is_one_newcomer(run):
    save("mine.csv", item=[1, 2], rating=[5, 1])
    top = listed(run("recommend r.csv --model fill -n 99 --new-ratings mine.csv")[0])
    assert (top.user.nunique(), set(top.item)) == (1, set(range(30)) - {1, 2})


def test_a_time_column_makes_evaluate_split_by_time(run):
    times = np.random.default_rng(0).permutation(USERS.size).astype("M8[D]")
    save("timed.csv", user=USERS, item=ITEMS, rating=VALUES, date=times)
    found = json.loads(run("evaluate timed.csv --time-column date --model svd --rank 3 --json")[0])
    train, test = cc.split(cc.Ratings.from_triples(USERS, ITEMS, VALUES, times=times), by="time")
    assert found["rmse"] == pytest.approx(cc.evaluate(default_svd().fit(train), test).rmse)


def test_item_features_reach_the_model(run):
    save("genres.csv", item=range(32), title="Film", genres=["Drama", "Comedy"] * 16)
    save("asked.csv", user=3, item=[4, 30, 31])
    out, _ = run("predict r.csv asked.csv --item-features genres.csv --no-clip")
    model = cc.BayesianFactors(item_features=np.tile([[0, 1], [1, 0]], (16, 1))).fit(RATINGS)
    assert_allclose(listed(out).prediction, model.predict(3, [4, 30, 31]))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recommend full.csv", "each user has already rated every item"),
        ("recommend r.csv --model fill --items unknown", "no item of unknown"),
        ("similar r.csv --items unknown", "none of --items"),
    ],
)
def test_a_result_without_rows_says_why(run, folder, line, cause):
    save("full.csv", user=[1, 1, 2, 2], item=[1, 2, 1, 2])
    (folder / "unknown").write_text("999\n")
    out, notes = run(line)
    assert len(rows(out)) == 1
    assert f"the result has no rows: {cause}" in notes[-1]


def test_evaluate_gives_an_object_or_a_list(run):
    one = json.loads(run("evaluate r.csv --test r.csv --model svd --rank 3 --json")[0])
    assert one["rmse"] == pytest.approx(cc.evaluate(default_svd(), RATINGS).rmse)
    several = json.loads(run("evaluate r.csv --model svd --model fill --rank 2 --json")[0])
    assert [record["model"] for record in several] == ["svd", "fill"]
    assert "popularity" in run("evaluate r.csv --model fill --folds 2")[0]


def test_canonicalize_never_shrinks_unless_asked(run):
    run("canonicalize r.csv --consistency unit -o c.parquet")
    table = pandas.read_parquet("c.parquet")
    assert list(table) == ["user", "item", "canonical"]
    assert_allclose(table.canonical, cc.canonicalize(RATINGS, "unit").ratings.to_triples()[2])


def test_audit_tells_wrapped_from_plain(run):
    wrapped, plain = (
        json.loads(run(f"audit r.csv --model svd --rank 3 --consistency {kind} --json")[0])
        for kind in ("shift", "none")
    )
    assert wrapped["user_shift"] < 1e-4 < plain["user_shift"]
    assert "push" in run("audit r.csv --model fill --gaming")[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("recommend nowhere.csv", "nowhere.csv: No such file"),
        ("recommend .", "."),
        ("recommend r.csv -n 0", "at least 1"),
        ("recommend r.csv --model magic", "magic"),
        ("recommend r.csv --model svd --rank -3", "rank"),
        ("recommend r.csv --model fill --rank 3", "'rank' is not a setting of fill"),
        ("recommend r.csv --rank 2 --rank 3", "--rank: it may be given only once"),
        ("recommend r.csv --rating-column 2 --rating-column=1", "only once"),
        ("recommend r.csv --model svd --model als", "only once"),
        ("evaluate r.csv --model svd --model svd", "svd is given twice"),
        ("recommend r.csv --set rank=2 --set rank=3", "rank is given twice"),
        ("recommend r.csv --rank 2 --set rank=3", "rank is given twice"),
        ("recommend r.csv --set rank", "NAME=VALUE"),
        ("recommend r.csv --shrinkage nan", "shrinkage"),
        ("recommend r.csv -o r.csv", "overwrite"),
        ("recommend r.csv -o no/such/folder", "no folder"),
        ("fit r.csv -o r.csv", "overwrite"),
        ("predict - -", "standard input"),
        ("predict r.csv pairs.csv --model pagerank", "only ranks"),
        ("recommend r.csv --replace-history", "needs --new-ratings"),
        ("recommend pairs.csv --rank 3", "the default model is top-n"),
        ("recommend r.csv --model svd --item-features pairs.csv", "not a setting of svd"),
        ("evaluate r.csv --folds 3 --time-column 2", "at random"),
        ("recommend saved --rank 3", "--rank cannot change"),
        ("evaluate saved", "is a saved model"),
        ("recommend cut", "truncated"),
        ("scores r.csv -o a.csv --judges a.csv", "same file"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, folder, line, message):
    cc.Fill().fit(RATINGS).save("saved")
    (folder / "cut").write_bytes((folder / "saved").read_bytes()[:500])
    before = {path: path.read_bytes() for path in folder.iterdir()}
    out, (error,) = run(line, status=2)
    assert (out, message in error) == ("", True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_help_has_examples_and_loads_no_numerics():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "recommend", "--help"],
        capture_output=True,
        text=True,
    )
    assert "examples:" in done.stdout
    assert "numba" not in done.stderr
    assert "numpy" not in done.stderr


def test_standard_input_and_a_closed_pipe(folder):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with (folder / "r.csv").open() as ratings:
        done = subprocess.run(
            [*COMMAND, "canonicalize", "-", "-q"],
            stdin=ratings,
            stdout=write_end,
            stderr=subprocess.PIPE,
        )
    os.close(write_end)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_terminal_gets_progress_bars(capfd, monkeypatch):
    monkeypatch.setattr("consistent_core.cli.messages._DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["recommend", "r.csv", "--model", "svd"]) == 0
    out, err = capfd.readouterr()
    assert ("canonical form" in err, "canonical form" in out) == (True, False)


def test_movielens_users_each_get_ten_unseen_films(run, data):
    path = data / "ml-100k" / "u1.base"
    lists = np.array(rows(run(f"recommend {path} --model svd")[0])[1:], float)
    seen = set(map(tuple, np.loadtxt(path, usecols=(0, 1))))
    assert len(set(map(tuple, lists[:, [0, 2]])) - seen) == 9430


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_that_lands_in_a_finaliser_still_stops_the_run(name, status):
    program = f"""
import signal, sys, time
from consistent_core.cli import main
class Finalised:
    def __del__(self):
        signal.raise_signal(signal.{name})
def work(argv):
    Finalised()
    for _ in range(1000):
        time.sleep(0.01)
signal.signal(signal.SIGINT, signal.default_int_handler)
main._run = work
sys.exit(main.main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.parametrize(
    "pairs", ["dish,diner\n4,3\n", "day,diner,dish\n1,3,4\n", "user,item\n3,4\n", "3,4\n"]
)
def test_pairs_may_use_the_column_names_of_the_ratings(run, folder, pairs):
    (folder / "meals.csv").write_text("diner,dish,liking\n" + (folder / "r.csv").read_text())
    (folder / "pairs.csv").write_text(pairs)
    out, _ = run("predict meals.csv pairs.csv --model fill --user-column diner --item-column dish")
    assert [row[:2] for row in rows(out)] == [["user", "item"], ["3", "4"]]


def test_a_model_can_be_thrown_away(run):
    (note,) = run(f"fit r.csv --model fill -o {os.devnull}")[1]
    assert "saved a model" in note


def test_a_compressed_model_is_named_as_one(run, folder):
    run("fit r.csv --model fill -o m")
    (folder / "m.gz").write_bytes(gzip.compress((folder / "m").read_bytes()))
    (line,) = run("recommend m.gz", status=2)[1]
    assert "saved model" in line


def test_two_tables_cannot_share_standard_output(run):
    assert "two outputs" in run("scores r.csv --judges -", status=2)[1][0]
    assert run("scores r.csv --judges - -o scores.csv")[0].startswith("judge,")
