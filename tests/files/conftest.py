import pytest


@pytest.fixture
def saved(tmp_path):
    """A function that saves text, as UTF-8, or bytes, and returns the path."""

    def save(content, name="input.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Run a test twice: the second time, every file is read in many pieces, as large ones are."""
    if request.param == "large":
        if "data" in request.fixturenames or "large_file" in request.node.name:
            pytest.skip("already read in pieces")
        monkeypatch.setattr("consistent_core.files.delimited._PIECE", 12)
