"""The command line as a process: signals, closed streams, full disks and private files."""

import os
import signal
import stat
import subprocess
import sys

import pytest

import consistent_core as cc
from samples import stars

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices")

FIT = "fit r.csv --model fill"
PREDICT = "predict r.csv r.csv --model fill"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    triples = zip(*cc.Ratings.from_dense(stars()).to_triples(), strict=True)
    (tmp_path / "r.csv").write_text("".join(f"{u},{i},{v:g}\n" for u, i, v in triples))
    return tmp_path


def shell(line, first=""):
    """Run a command line, after some Python in the same process."""
    program = f"import os\n{first}\nfrom consistent_core.cli.main import main\nexit(main())"
    command = ["sh", "-c", f'umask 022; exec "$0" -c "$1" {line} --quiet', sys.executable, program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    return done.returncode, done.stderr.removeprefix("consistent-core: error: ").strip()


def test_dev_stdout_appends_to_a_log(folder):
    (folder / "log").write_text("earlier\n")
    assert shell(f"{PREDICT} -o /dev/stdout >> log") == (0, "")
    assert (folder / "log").read_text().startswith("earlier\nuser,item,prediction\n")


def test_closed_streams_matter_only_if_they_are_needed(folder):
    assert shell(f"{PREDICT} >&-") == (2, "standard output: it is closed")
    assert shell(f"{PREDICT} -o out.csv <&- >&- 2>&-") == (0, "")
    assert (folder / "out.csv").read_text().startswith("user,item,prediction\n")
    assert shell("predict absent.csv r.csv 2>&- > out.csv") == (2, "")
    assert not (folder / "out.csv").read_text()


@pytest.mark.parametrize(
    ("line", "name"),
    [(f"{PREDICT} > /dev/full", "standard output"), (f"{PREDICT} -o /dev/full", "/dev/full")],
)
def test_a_full_device_is_named(line, name):
    assert shell(line) == (2, f"{name}: No space left on device")


def test_a_file_without_room_is_named_and_left_out(folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))"
    assert shell(f"{FIT} -o m.model", limit) == (2, "m.model: File too large")
    assert os.listdir(folder) == ["r.csv"]


@pytest.mark.parametrize("name", ["SIGHUP", "SIGXCPU"])
def test_a_stopped_run_leaves_no_part_file(folder, name):
    number = getattr(signal, name)
    stop = f"""import signal; signal.signal({number}, signal.SIG_DFL)
os.fsync = lambda _: signal.raise_signal({number})"""
    assert shell(f"{FIT} -o m.model", stop) == (128 + number, "")
    assert os.listdir(folder) == ["r.csv"]


def test_nohup_is_respected(folder):
    stop = """import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)
os.fsync = lambda _: signal.raise_signal(signal.SIGHUP)"""
    assert shell(f"{FIT} -o m.model", stop) == (0, "")
    assert cc.load(folder / "m.model").ratings.shape == (40, 30)


@pytest.mark.parametrize("source", ["r.csv", "- < r.csv"])
@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_model_is_as_private_as_its_ratings(folder, source, mode):
    (folder / "r.csv").chmod(mode)
    assert shell(f"fit {source} --model fill -o m.model") == (0, "")
    assert stat.S_IMODE((folder / "m.model").stat().st_mode) == mode
