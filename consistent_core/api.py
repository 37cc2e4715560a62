"""The public names, which `consistent_core` re-exports."""

from consistent_core.canonical.form import Form, canonicalize
from consistent_core.canonical.tensors.form import TensorForm, fit_tensor
from consistent_core.data.ratings import Ratings
from consistent_core.data.splits import fold_splits, split
from consistent_core.data.tables import Table
from consistent_core.errors import ConvergenceError, InputError, TooLargeError, UnknownIdError
from consistent_core.evaluation.audit import Audit, audit
from consistent_core.evaluation.compare import Comparison, compare
from consistent_core.evaluation.eccentric import eccentric_users, without_eccentrics
from consistent_core.evaluation.gaming import gaming_experiment
from consistent_core.evaluation.metrics import Evaluation, evaluate
from consistent_core.evaluation.ranks import error_by_rank
from consistent_core.files.ratings import read_ratings
from consistent_core.judges.fair_scores import FairScores, fair_scores
from consistent_core.linalg.svd import truncated_svd
from consistent_core.models.base import Model
from consistent_core.models.bayes.model import BayesianFactors
from consistent_core.models.factor.als import ALS
from consistent_core.models.factor.funk import FunkSVD
from consistent_core.models.factor.nmf import NMF
from consistent_core.models.graph.convolution import GraphConvolution
from consistent_core.models.graph.pagerank import PageRank
from consistent_core.models.graph.signed_links import SignedLinks
from consistent_core.models.loading import load
from consistent_core.models.neighbours.clustered_knn import ClusteredKNN
from consistent_core.models.neighbours.item_knn import ItemKNN
from consistent_core.models.neighbours.user_knn import UserKNN
from consistent_core.models.svd.fill import Fill
from consistent_core.models.svd.model import SVD
from consistent_core.models.top_n import TopN
from consistent_core.models.wrappers.blackbox import Blackbox
from consistent_core.models.wrappers.consistent import Consistent
from consistent_core.models.wrappers.without_users import WithoutUsers
from consistent_core.runtime.threads import set_threads

__all__ = [
    "ALS",
    "NMF",
    "SVD",
    "Audit",
    "BayesianFactors",
    "Blackbox",
    "ClusteredKNN",
    "Comparison",
    "Consistent",
    "ConvergenceError",
    "Evaluation",
    "FairScores",
    "Fill",
    "Form",
    "FunkSVD",
    "GraphConvolution",
    "InputError",
    "ItemKNN",
    "Model",
    "PageRank",
    "Ratings",
    "SignedLinks",
    "Table",
    "TensorForm",
    "TooLargeError",
    "TopN",
    "UnknownIdError",
    "UserKNN",
    "WithoutUsers",
    "audit",
    "canonicalize",
    "compare",
    "eccentric_users",
    "error_by_rank",
    "evaluate",
    "fair_scores",
    "fit_tensor",
    "fold_splits",
    "gaming_experiment",
    "load",
    "read_ratings",
    "set_threads",
    "split",
    "truncated_svd",
    "without_eccentrics",
]
