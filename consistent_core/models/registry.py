"""The table of model names, which the command line, saved files and the tests all read.

A model is imported when it is looked up, so listing the names does not load Numba.
"""

from consistent_core.runtime.lazy import LazyTable

# Saved files hold these names, so they never change.
_MODELS = {
    "top-n": "top_n:TopN",
    "fill": "svd.fill:Fill",
    "svd": "svd.model:SVD",
    "pagerank": "graph.pagerank:PageRank",
    "bayes": "bayes.model:BayesianFactors",
    "als": "factor.als:ALS",
    "funk": "factor.funk:FunkSVD",
    "nmf": "factor.nmf:NMF",
    "user-knn": "neighbours.user_knn:UserKNN",
    "item-knn": "neighbours.item_knn:ItemKNN",
    "clustered-knn": "neighbours.clustered_knn:ClusteredKNN",
    "signed-links": "graph.signed_links:SignedLinks",
    "graph-convolution": "graph.convolution:GraphConvolution",
}
_WRAPPERS = {
    "consistent": "wrappers.consistent:Consistent",
    "without users": "wrappers.without_users:WithoutUsers",
}


def _table(places: dict[str, str]) -> LazyTable:
    return LazyTable({name: f"{__package__}.{place}" for name, place in places.items()})


MODELS = _table(_MODELS)
SAVABLE = _table(_MODELS | _WRAPPERS)
