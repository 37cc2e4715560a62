import ctypes
import importlib.util
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import consistent_core as cc
from consistent_bindings import arrays, c
from consistent_bindings.c import Status
from consistent_core.kernels import restoring
from consistent_core.kernels.c_entries import ORDER
from samples import all_pairs, stars

KINDS = {
    "shift": restoring.SHIFT,
    "unit": restoring.UNIT,
    "affine": restoring.AFFINE,
    "order": ORDER,
}
HEADER = Path(c.get_include(), "consistent_core.h").read_text()
SCALARS = {"int32_t": ctypes.c_int32, "int64_t": ctypes.c_int64, "double": ctypes.c_double}
DTYPES = {"int32_t": "i4", "int64_t": "i8", "double": "f8", "float": "f4", "char": "u1"}
# Each function's (type, "*" or "", name) of parameters: the tests call what the header declares.
DECLARED = {
    name: re.findall(r"(\w+) (\*?)(\w+)(?:,|$)", parameters)
    for name, parameters in re.findall(r"cc_status \(\*(\w+)\)\((.*?)\);", HEADER, re.DOTALL)
}


def table():
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
        c.API, b"consistent_bindings.c.API"
    )
    return (ctypes.c_uint64 * (1 + len(DECLARED))).from_address(address)


def call(name, given, prototype=ctypes.CFUNCTYPE):
    """Call through the table. CFUNCTYPE releases the GIL for the call, and PYFUNCTYPE does not."""
    kinds, arguments = [], []
    for kind, star, parameter in DECLARED[name]:
        value = given[parameter]
        kinds.append(ctypes.c_void_p if star else SCALARS[kind])
        if star and value is not None:
            given[parameter] = np.ascontiguousarray(value, DTYPES[kind])
            value = given[parameter].ctypes.data
        arguments.append(value)
    address = table()[1 + list(DECLARED).index(name)]
    return prototype(ctypes.c_int32, *kinds)(address)(*arguments)


def message(given):
    return bytes(given["message"]).split(b"\0")[0].decode()


def good_arguments(name, kind=restoring.AFFINE):
    rng, matrix = np.random.default_rng(0), cc.Ratings.from_dense(stars(8, 6, 0.7)).to_sparse()
    users, items = all_pairs(matrix.shape)
    shared = {
        **{"kind": kind, "n_users": 8, "n_items": 6, "rank": 3, "n": 2, "count": users.size},
        **{"indptr": matrix.indptr, "indices": matrix.indices, "values": matrix.data},
        **{"row": rng.random(8), "col": rng.random(6), "spread": rng.random(8)},
        **{"user_factors": rng.random((8, 3)), "item_factors": rng.random((6, 3))},
        **{"item_offsets": rng.random(6), "item_shrinkage": 0.5, "tol": 1e-10},
        **{"users": users, "items": items, "out": np.zeros(48), "canonical": np.zeros(matrix.nnz)},
        **{"list_indptr": np.zeros(9), "list_items": np.zeros(16), "list_scores": np.zeros(16)},
        **{"scores": [3, 9, 1, 7, 7, 8], "n_barred": 1, "barred": [1], "best": [0, 0]},
        **{"message": np.ones(200), "message_size": 200},
    }
    own = {"restore": {"values": rng.random(48)}, "select": {"count": [0]}}
    return shared | own.get(name, {})


def build(source, folder, *options):
    compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        pytest.skip("there is no C compiler")
    target = folder / (source.stem + sysconfig.get_config_var("EXT_SUFFIX"))
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", *options]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    includes = ["-I", sysconfig.get_path("include"), "-I", c.get_include()]
    subprocess.run([compiler, *flags, *includes, source, "-o", target], check=True)
    return target


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return build(Path(c.get_include(), "example.c"), tmp_path_factory.mktemp("example"))


def load(example):
    return importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("example", example)
    )


def test_the_example_recommends_what_python_does(example):
    ratings = np.array([[4, 2, np.nan, np.nan], [5, np.nan, 3, 4], [np.nan, 1, 1, 3]])
    form = cc.canonicalize(ratings)
    expected = form.row[:, None] + form.col + np.outer([0.5, 0.25, -0.5], [0, 0.25, 0.5, -0.5])
    expected[~np.isnan(ratings)] = -np.inf
    items, predictions = zip(*load(example).favourites(), strict=True)
    np.testing.assert_array_equal(items, expected.argmax(axis=1))
    np.testing.assert_allclose(predictions, expected.max(axis=1))


def test_the_example_imports_the_table_in_a_fresh_process(example):
    script = f"import sys; sys.path.append({str(example.parent)!r}); import example as e; "
    output = subprocess.check_output([sys.executable, "-c", script + "print(e.favourites())"])
    assert output.decode().strip() == str(load(example).favourites())


def test_an_older_table_is_refused(example, monkeypatch, tmp_path):
    monkeypatch.setattr(c._TABLE, "version", 0)
    with pytest.raises(ImportError, match=r"built for version 1 .* but 0 is installed"):
        load(shutil.copy(example, tmp_path))


def test_threads_that_python_did_not_start_can_call_at_once(tmp_path):
    source = Path(__file__).with_name("foreign_threads.c")
    library = ctypes.PyDLL(build(source, tmp_path, "-pthread"))
    assert library.failures_of_callbacks_on_threads() == 0
    assert library.failures_of_compiled_calls_while_the_gil_is_held() == 0


def test_the_header_and_python_agree_on_the_constants():
    constants = {name: int(value) for name, value in re.findall(r"CC_(\w+) = (\d+)", HEADER)}
    kinds = {kind.upper(): number for kind, number in KINDS.items()}
    assert constants == {status.name: status.value for status in Status} | kinds
    assert table()[0] == c.VERSION == int(re.search(r"#define CC_API_VERSION (\d+)", HEADER)[1])
    assert list(DECLARED) == ["canonicalize", "restore", "score", "select", "top_n"]


@pytest.mark.parametrize("prototype", [ctypes.CFUNCTYPE, ctypes.PYFUNCTYPE])
@pytest.mark.parametrize("kind", KINDS)
def test_the_form_and_the_way_back(kind, prototype):
    given = good_arguments("canonicalize", KINDS[kind])
    given |= {} if kind in ("affine", "order") else {"spread": None}
    assert call("canonicalize", given, prototype) == Status.OK
    assert message(given) == ""
    expected = cc.canonicalize(stars(8, 6, 0.7), kind, 0.5)
    users, items, canonical = expected.ratings.to_triples()
    np.testing.assert_array_equal(given["canonical"], canonical)
    ratings = expected.restore(users, items, canonical) if kind == "order" else given["values"]
    given |= {"count": users.size, "users": users, "items": items}
    given |= {"values": canonical, "out": canonical}
    assert call("restore", given, prototype) == Status.OK
    np.testing.assert_allclose(canonical, ratings)


def test_scores_and_lists():
    given = good_arguments("top_n")
    assert call("score", given) == call("top_n", given) == Status.OK
    factors = given["user_factors"], given["item_factors"]
    np.testing.assert_allclose(given["out"], (factors[0] @ factors[1].T).ravel(), rtol=1e-6)
    lists = arrays.top_n(*factors, 2, given["indptr"], given["indices"], given["item_offsets"])
    for name, expected in lists._asdict().items():
        np.testing.assert_array_equal(given[f"list_{name}"][: expected.size], expected)
    assert call("top_n", given | dict.fromkeys(["indptr", "indices", "item_offsets"])) == Status.OK
    np.testing.assert_array_equal(given["list_items"], arrays.top_n(*factors, 2).items)


@pytest.mark.parametrize(("n", "expected"), [(0, []), (2, [5, 3]), (2**40, [5, 3, 4, 0, 2])])
def test_selection(n, expected):
    given = good_arguments("select") | {"n": n, "best": np.zeros(6)}
    assert call("select", given) == Status.OK
    assert given["best"][: given["count"][0]].tolist() == expected


@pytest.mark.parametrize("name", DECLARED)
def test_every_null_pointer_and_bad_size_is_refused(name):
    optional = {"message", "message_size", "item_offsets"} | (
        {"indptr"} if name == "top_n" else set()
    )
    for kind, star, parameter in DECLARED[name]:
        if parameter in optional:
            assert call(name, good_arguments(name) | {parameter: None if star else 0}) == Status.OK
        elif star:
            assert call(name, good_arguments(name) | {parameter: None}) == Status.NULL_POINTER
        elif kind == "int64_t":
            for size in [-1, 2**31] if parameter in ("n_users", "n_items", "rank") else [-1]:
                assert call(name, good_arguments(name) | {parameter: size}) == Status.BAD_SIZE


@pytest.mark.parametrize("name", ["restore", "score"])
def test_no_pairs_need_no_pointers(name):
    empty = dict.fromkeys(["users", "items", "values", "out"]) | {"count": 0}
    assert call(name, good_arguments(name) | empty) == Status.OK


@pytest.mark.parametrize(
    ("names", "parameter", "value", "status"),
    [
        ("restore score", "users", 8, Status.BAD_INDEX),
        ("restore score", "users", -1, Status.BAD_INDEX),
        ("restore score", "items", 6, Status.BAD_INDEX),
        ("select", "barred", 6, Status.BAD_INDEX),
        ("select", "barred", -1, Status.BAD_INDEX),
        ("canonicalize top_n", "indices", 6, Status.BAD_INDEX),
        ("canonicalize top_n", "indices", -1, Status.BAD_INDEX),
        ("canonicalize top_n", "indptr", -1, Status.BAD_INDEX),
        ("canonicalize top_n", "indptr", 1, Status.BAD_INDEX),
        ("canonicalize restore", "values", np.nan, Status.NOT_FINITE),
        ("restore", "spread", np.inf, Status.NOT_FINITE),
        ("score top_n", "user_factors", np.nan, Status.NOT_FINITE),
        ("score top_n", "item_factors", np.inf, Status.NOT_FINITE),
        ("top_n", "item_offsets", np.nan, Status.NOT_FINITE),
        ("select", "scores", np.nan, Status.NOT_FINITE),
        ("canonicalize restore", "kind", 4, Status.BAD_ARGUMENT),
        ("canonicalize restore", "kind", -1, Status.BAD_ARGUMENT),
        ("canonicalize", "tol", np.nan, Status.BAD_ARGUMENT),
    ],
)
def test_a_bad_last_entry_gets_its_status(names, parameter, value, status):
    for name in names.split():
        given = good_arguments(name)
        if np.ndim(given[parameter]):
            given[parameter] = np.append(np.ravel(given[parameter])[:-1], value)
        else:
            given[parameter] = value
        assert call(name, given) == status


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (cc.InputError("a reason"), Status.BAD_ARGUMENT),
        (cc.TooLargeError("a reason"), Status.NO_MEMORY),
        (cc.ConvergenceError("a reason"), Status.NOT_CONVERGED),
        (KeyboardInterrupt("a reason"), Status.INTERRUPTED),
        (ZeroDivisionError("a reason"), Status.FAILED),
    ],
)
def test_an_exception_becomes_a_status_and_a_message_that_fits(error, status, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(arrays, "canonicalize", fail)
    given = good_arguments("canonicalize") | {"message_size": 6}
    assert call("canonicalize", given) == status
    assert bytes(given["message"][:7]) == b"a rea\0\1"
