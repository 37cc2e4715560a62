import os
import stat

import pytest

from consistent_core.runtime.atomic import replacing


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
