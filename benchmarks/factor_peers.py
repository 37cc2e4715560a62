"""Other packages' factor models, each a function from a `Data` to predictions of its test part."""

import contextlib
import io

import numpy as np
import scipy.sparse

from consistent_core.runtime.threads import thread_count


def _shape(data):
    return tuple(int(ids.max()) + 1 for ids in data.triples[:2])


def sampling_rank(data):
    return 10 if data.train[0].size < 400_000 else 24


def myfm(data, sweeps=120, pattern=False):
    """On one-hot users and items; with `pattern`, also on each side's normalised pattern."""
    from myfm import MyFMRegressor, RelationBlock

    (*train, values), test, shape = data.train, data.test[:2], _shape(data)
    sides = [scipy.sparse.identity(count, format="csr") for count in shape]
    options = {"n_iter": sweeps, "n_kept_samples": sweeps - sweeps // 8, "group_shapes": shape}
    model = MyFMRegressor(sampling_rank(data))
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        if not pattern:
            known, asked = (
                scipy.sparse.hstack([sides[0][users], sides[1][items]], "csr")
                for users, items in (train, test)
            )
            return model.fit(known, values, **options).predict(asked)
        rated = scipy.sparse.csr_matrix((np.ones(values.size), train), shape)
        for k, rows in enumerate((rated, rated.T.tocsr())):
            weights = scipy.sparse.diags(np.maximum(rows.getnnz(axis=1), 1) ** -0.5)
            sides[k] = scipy.sparse.hstack([sides[k], weights @ rows], "csr")
        known, asked = (list(map(RelationBlock, pairs, sides)) for pairs in (train, test))
        options["group_shapes"] = shape + shape[::-1]
        return model.fit(None, values, X_rel=known, **options).predict(None, asked)


def cmfrec(data, rank=50, sweeps=15, **settings):
    """In float32, by conjugate gradients. Unknown ids are empty rows, so they get offsets of 0."""
    from cmfrec import CMF

    users, items, values = data.train
    model = CMF(
        k=rank,
        niter=sweeps,
        use_float=True,
        use_cg=True,
        finalize_chol=False,
        precompute_for_predictions=False,
        nthreads=thread_count(),
        **settings,
    )
    model.fit(scipy.sparse.coo_matrix((values, (users, items)), _shape(data)))
    return model.predict(*data.test[:2])


def surprise_trainset(data):
    import pandas
    import surprise

    reader = surprise.Reader(rating_scale=(data.train[2].min(), data.train[2].max()))
    train = surprise.Dataset.load_from_df(pandas.DataFrame(dict(enumerate(data.train))), reader)
    return train.build_full_trainset()


def surprise(data, algorithm, **settings):
    """The named algorithm of Surprise."""
    import surprise

    model = getattr(surprise, algorithm)(**settings).fit(surprise_trainset(data))
    return np.array([model.predict(*pair).est for pair in zip(*data.test[:2], strict=True)])
