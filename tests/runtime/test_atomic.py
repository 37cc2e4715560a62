import os
import stat

import pytest

from consistent_core.runtime.atomic import replacing
from consistent_core.runtime.permissions import as_private_as


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out").write_text("good")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), os.listdir(tmp_path)) == ("good", ["out"])


def test_links_and_permissions_are_kept(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_a_missing_folder_is_reported_by_the_name_given(tmp_path):
    with (
        pytest.raises(FileNotFoundError, match=r"nowhere.out'"),
        replacing(tmp_path / "nowhere/out"),
    ):
        pass


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def write(path, *sources):
    with as_private_as(*sources), replacing(path) as draft:
        draft.write_text("new")
        assert mode_of(draft) == 0o600
    return mode_of(path)


@pytest.fixture
def other_group():
    groups = {1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    return groups.pop() if groups else pytest.skip("needs a second group")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_a_new_file_follows_the_umask(tmp_path):
    assert write(tmp_path / "a") == 0o644
    os.umask(0o027)
    assert write(tmp_path / "b") == 0o640


def test_the_group_is_kept_or_else_the_new_one_gains_nothing(tmp_path, other_group, monkeypatch):
    (path := tmp_path / "out").touch(0o640)
    os.chown(path, -1, other_group)
    os.utime(path, (0, 0))
    assert (write(path), path.stat().st_gid) == (0o640, other_group)
    assert path.stat().st_mtime > 0
    monkeypatch.setattr(os, "chown", lambda *_: None)
    assert write(path) == 0o600


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("source", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o604, 0o600), (0o666, 0o644)]
)
def test_a_file_is_as_private_as_its_source(tmp_path, exists, source, expected):
    (tmp_path / "in").touch(source)
    if exists:
        (tmp_path / "out").touch()
    assert write(tmp_path / "out", tmp_path / "in") == expected


def test_the_sources_group_is_not_any_group(tmp_path, other_group):
    (tmp_path / "in").touch(0o640)
    os.chown(tmp_path / "in", -1, other_group)
    assert write(tmp_path / "out", tmp_path / "in") == 0o600


def test_the_folders_around_a_source_and_the_parts_in_it_count(tmp_path):
    (folder := tmp_path / "parts").mkdir(0o700)
    (folder / "in").touch()
    assert write(tmp_path / "outside", folder / "in") == 0o600
    assert write(folder / "beside", folder / "in") == 0o644
    folder.chmod(0o755)
    assert write(tmp_path / "open", folder) == 0o644
    (folder / "in").chmod(0o600)
    assert write(tmp_path / "closed", folder) == 0o600


def test_the_name_of_an_open_file_is_appended_to_on_success_only(tmp_path):
    with (log := tmp_path / "log").open("a") as stream:
        print("old", file=stream, flush=True)
        (link := tmp_path / "link").symlink_to(f"/dev/fd/{stream.fileno()}")
        with pytest.raises(KeyboardInterrupt), replacing(link) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt
        with replacing(link) as draft:
            draft.write_text("new")
    assert log.read_text() == "old\nnew"
