import io
import json
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import consistent_core as cc
from consistent_core.linalg.factors import Factors
from consistent_core.storage import migrations
from consistent_core.storage.archive import read_archive, write_archive
from samples import predict_all, stars

TABLE = stars(12, 9, density=0.6)


@pytest.fixture
def saved(tmp_path):
    cc.Consistent(cc.SVD(rank=2), "affine").fit(TABLE).save(tmp_path / "model")
    return tmp_path / "model"


def rezip(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_text_ids_come_back_exactly(tmp_path):
    users = ["007", "", "a\0", "=1+1", "\udc80", "名前"]
    ratings = cc.Ratings.from_triples(users, [2**64 - 1, 1, 1, 2, 2, 3], range(6))
    cc.Consistent(cc.Fill()).fit(ratings).save(tmp_path / "model")
    for loaded, given in zip(
        cc.load(tmp_path / "model").ratings.to_triples(), ratings.to_triples(), strict=True
    ):
        assert (loaded.tolist(), loaded.dtype) == (given.tolist(), given.dtype)


def test_shared_arrays_stay_shared(saved):
    model = cc.load(saved)
    assert model.ratings is model.scorer.training.ratings
    assert model.inner.ratings is model.form.ratings
    assert model.form.ratings.by_user.indices is model.ratings.by_user.indices


def test_a_loaded_model_refits_and_saves_the_same_bytes(saved, tmp_path):
    cc.load(saved).fit(TABLE).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(cc.InputError, match="damaged"):
            cc.load(saved)


def test_a_flipped_byte_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), predict_all(cc.load(saved), TABLE.shape)
    refused = 0
    for at in range(0, len(whole), 23):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            assert_array_equal(predict_all(cc.load(saved), TABLE.shape), expected)
        except cc.InputError:
            refused += 1
    assert refused > len(whole) / 23 / 2


def test_a_newer_file_asks_for_an_upgrade(saved):
    rezip(saved, lambda members: members.update({"manifest.json": json.dumps({"version": 99})}))
    with pytest.raises(cc.InputError, match=r"version 99.*upgrade"):
        cc.load(saved)


def test_a_file_opens_after_a_field_with_a_default_is_added(tmp_path, monkeypatch):
    @dataclass(frozen=True, eq=False)
    class Later(Factors):
        added: float = 2.0

    cc.Fill().fit(TABLE).save(tmp_path / "model")
    monkeypatch.setattr(cc.Fill.scorer_type, "state_type", Later)
    assert cc.load(tmp_path / "model").state.added == 2


def test_a_file_goes_through_every_later_migration(saved, monkeypatch):
    def double_the_rank(node):
        if node.get("name") == "svd":
            node["settings"]["rank"] *= 2

    monkeypatch.setattr(migrations, "_STEPS", [*migrations._STEPS, *[double_the_rank] * 2])
    monkeypatch.setattr("consistent_core.storage.archive.VERSION", migrations.VERSION + 2)
    assert cc.load(saved).inner.rank == 8


def test_a_replaced_member_is_refused(saved):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, description)
    rezip(saved, lambda members: members.update({"0.npy": header.getvalue()}))
    with pytest.raises(cc.InputError, match="altered"):
        cc.load(saved)


@pytest.mark.parametrize(
    ("place", "change"),
    [
        ("ratings.indices", lambda a: a + 5),
        ("ratings.indices", lambda a: a[::-1]),
        ("ratings.indptr", lambda a: a * 2),
        ("ratings.values", lambda a: a[:-1]),
        ("ratings.values", lambda a: a * np.nan),
        ("ratings.users", lambda a: a[::-1]),
        ("training.items", lambda a: np.arange(99)),
        ("state.fields.form.fields.col", lambda a: a[:-1]),
        ("state.fields.form.fields.row", lambda a: 3.0),
        ("state.fields.inner.state.fields.item", lambda a: a[:, :1]),
        ("state.fields.inner.state.fields.user", lambda a: a[:-1]),
        ("state.fields.inner.state.fields.user", lambda a: a.astype(np.int8)),
        ("state.fields.inner.state", lambda a: None),
        ("state.fields.inner.settings.rank", lambda a: -1),
        ("name", lambda a: "os.system"),
    ],
)
def test_inconsistent_content_is_refused_even_with_a_right_checksum(saved, place, change):
    node = content = read_archive(saved)
    *parents, last = place.split(".")
    for parent in parents:
        node = node[parent]
    node[last] = change(node[last])
    write_archive(saved, content)
    with pytest.raises(cc.InputError, match="altered"):
        cc.load(saved)


def test_other_files_are_not_models(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(cc.Fill().fit(TABLE)))
    with pytest.raises(cc.InputError, match="not a saved model"):
        cc.load(tmp_path / "pickle")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cc.SVD(), "not fitted"),
        (cc.Consistent(cc.Blackbox(np.nan_to_num)).fit(TABLE), "your own function"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(saved, model, message):
    before = saved.read_bytes()
    with pytest.raises(cc.InputError, match=message):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
