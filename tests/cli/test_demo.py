import re
from argparse import Namespace

from consistent_core.cli.demo import demo


def test_only_the_order_form_withstands_both_changes(capsys):
    demo(Namespace())
    moved = re.findall(r"  (.+): (\d+) of 600", capsys.readouterr().out)
    assert [name for name, count in moved if count == "0"] == ["affine SVD", *["order SVD"] * 2]
    assert len(moved) == 6
