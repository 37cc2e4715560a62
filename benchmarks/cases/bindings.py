"""Each adapter beside the direct call that does its job, and the imputer beside its peers."""

import warnings
from functools import partial

import numpy as np

import consistent_core as cc
from benchmarks.data import MissingDataError
from benchmarks.harness import Entrant, case
from consistent_bindings import arrays

TABLES = ["iris", "wine", "diabetes", "breast_cancer", "digits"]


def _compiled(name, run, *accuracy):
    """The harness warms up the first entrant only, and these too run kernels of their own."""
    run()
    return Entrant(name, run, *accuracy)


def _in_c(name, *arguments):
    """A call through the C table, with the arguments converted beforehand."""
    from consistent_bindings import c

    entry = getattr(c._TABLE, name)
    converted = [
        value.ctypes.data_as(kind) if isinstance(value, np.ndarray) else value
        for value, kind in zip(arguments, entry.argtypes, strict=True)
    ]
    return _compiled(f"C {name}", lambda: entry(*converted), lambda status: c.Status(status).name)


@case("arrays-form", ["small", "1m", "20m"])
def form_of_arrays(data):
    matrix = data.ratings.to_sparse()
    csr, (height, width) = (matrix.indptr, matrix.indices, matrix.data), matrix.shape
    yield Entrant("arrays.canonicalize", lambda: arrays.canonicalize(*csr, width))
    yield Entrant("direct: cc.canonicalize", lambda: cc.canonicalize(matrix))
    inputs = matrix.indptr.astype(np.int64), *csr[1:], 0.0, 1e-10
    outputs = np.empty(matrix.nnz), np.empty(height), np.empty(width), None, None, 0
    yield _in_c("canonicalize", 0, height, width, *inputs, *outputs)


@case("arrays-restore", ["small", "1m", "20m"])
def restoring(data):
    form = cc.canonicalize(data.ratings)
    rows, columns = data.ratings.pair_positions(*data.triples[:2])
    values = data.triples[2]
    yield Entrant("arrays.restore", lambda: arrays.restore(form.scales, rows, columns, values))
    yield _compiled("direct: Form.restore", lambda: form.restore(*data.triples))
    pairs = rows.size, rows.astype(np.int32), columns.astype(np.int32), values, np.empty(rows.size)
    yield _in_c("restore", 0, *data.ratings.shape, form.row, form.col, None, *pairs)


@case("arrays-score", ["small", "1m", "20m"])
def scoring(data):
    model = cc.SVD(rank=32).fit(data.ratings)
    factors = model.state.user, model.state.item
    rows, columns = data.ratings.pair_positions(*data.triples[:2])
    yield Entrant("arrays.score", lambda: arrays.score(*factors, rows, columns))
    yield _compiled("direct: predict", lambda: model.predict(*data.triples[:2]))
    pairs = rows.size, rows.astype(np.int32), columns.astype(np.int32), np.empty(rows.size)
    yield _in_c("score", *data.ratings.shape, factors[0].shape[1], *factors, *pairs)


@case("arrays-top-n", ["small", "lists"])
def lists_of_arrays(data, n=10):
    model = cc.Consistent(cc.SVD(rank=32)).fit(data.ratings)
    state, seen, col = model.inner.state, data.ratings.to_sparse(), model.form.col
    factors = np.float32(state.scale) * state.user, state.item
    yield Entrant("arrays.top_n", lambda: arrays.top_n(*factors, n, seen.indptr, seen.indices, col))

    def direct():
        model.scorer.training.derived.clear()  # so that packing the items is timed too
        return model.recommend(n=n, familiarity=0)

    yield _compiled("direct: recommend", direct)
    height, pattern = seen.shape[0], (seen.indptr.astype(np.int64), seen.indices)
    lists = np.empty(height + 1, np.int64), np.empty(height * n, np.int32), np.empty(height * n)
    yield _in_c(
        "top_n", *seen.shape, state.item.shape[1], *factors, col, *pattern, n, *lists, None, 0
    )


@case("sklearn", ["small", "1m", "dense"])
def imputer(data):
    from consistent_bindings.sklearn import ConsistentImputer

    rows, columns, values = data.ratings.with_position_ids().to_triples()
    table = np.full(data.ratings.shape, np.nan)
    table[rows, columns] = values
    yield Entrant("ConsistentImputer", lambda: ConsistentImputer(cc.SVD()).fit_transform(table))
    yield Entrant(
        "direct: fit, fold_in, complete",
        lambda: cc.Consistent(cc.SVD()).fit(table).fold_in(table).complete(),
    )


@case("surprise", ["small", "1m"])
def in_surprise(data):
    """Both start from Surprise's lists of Python objects."""
    import surprise

    from consistent_bindings.surprise import Algorithm

    train, test = (_as_tuples(part) for part in (data.train, data.test))
    dataset = surprise.Dataset(surprise.Reader(rating_scale=data.ratings.extremes))
    trainset = dataset.construct_trainset([(*triple, None) for triple in train])
    model = cc.Consistent(cc.SVD(), item_shrinkage=5)
    yield Entrant(
        "Algorithm",
        lambda: Algorithm(model).fit(trainset).test(test),
        lambda predictions: data.rmse([prediction.est for prediction in predictions]),
    )

    def direct():
        fitted = model.fit(cc.Ratings.from_triples(*_as_columns(train)))
        return fitted.predict(*_as_columns(test)[:2], clip=True)

    yield Entrant("direct: fit, predict", direct, data.rmse)
    yield Entrant("Surprise's own all_ratings()", lambda: list(trainset.all_ratings()))


@case("surprise-wrap", ["small", "1m"])
def around_surprise(data):
    import surprise

    from consistent_bindings.surprise import wrap

    def ours():
        model = wrap(surprise.SVD()).fit(cc.Ratings.from_triples(*data.train))
        return model.predict(*data.test[:2])

    def direct():
        records = [(*triple, None) for triple in _as_tuples(data.train)]
        dataset = surprise.Dataset(surprise.Reader(rating_scale=data.ratings.extremes))
        algo = surprise.SVD(random_state=0).fit(dataset.construct_trainset(records))
        return [prediction.est for prediction in algo.test(_as_tuples(data.test))]

    yield Entrant("wrap(SVD())", ours, data.rmse)
    yield Entrant("direct: Surprise's SVD", direct, data.rmse)


def _as_tuples(columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _as_columns(triples):
    return [[triple[k] for triple in triples] for k in range(3)]


@case("tables", TABLES)
def tables(data):
    """scikit-learn's bundled tables, with a fifth of the cells hidden at random."""
    from sklearn import datasets
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from consistent_bindings.sklearn import ConsistentImputer

    if data.name not in TABLES:
        raise MissingDataError(f"this case runs on {', '.join(TABLES)}")
    options = {"scaled": False} if data.name == "diabetes" else {}
    truth = getattr(datasets, f"load_{data.name}")(**options).data
    hidden = np.random.default_rng(data.seed).random(truth.shape) < 0.2
    table = np.where(hidden, np.nan, truth)
    # Pixels share one unit, and some never vary.
    unit = truth.std() if data.name == "digits" else truth.std(axis=0)

    def error(filled):
        return f"RMSE {np.sqrt(np.mean(((filled - truth) / unit)[hidden] ** 2)):.2f} deviations"

    def scaled_neighbours():
        steps = make_pipeline(StandardScaler(), KNNImputer())
        filled = steps.fit_transform(table)
        return steps[0].inverse_transform(filled)

    def fill(imputer):
        with warnings.catch_warnings(action="ignore"):  # IterativeImputer seldom converges
            return imputer.fit_transform(table)

    ours = (
        ConsistentImputer(),
        ConsistentImputer(standardize=False),
        ConsistentImputer(KNNImputer()),
    )
    for entrant in (*ours, SimpleImputer(), KNNImputer(), IterativeImputer()):
        yield Entrant(repr(entrant), partial(fill, entrant), error)
    yield Entrant("StandardScaler, KNNImputer", scaled_neighbours, error)
