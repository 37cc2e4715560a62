import consistent_core as cc
from contract import ModelContract


class TestTopN(ModelContract):
    build = cc.TopN
