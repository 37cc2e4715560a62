"""The examples of the README and the manual run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import consistent_core as cc
from consistent_core.cli.main import main
from samples import stars

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    text = PAGES[page].read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with the files that examples take for granted."""
    monkeypatch.chdir(tmp_path)
    for name, seed in [("ratings.csv", 0), ("newcomers.csv", 1)]:
        triples = zip(*cc.Ratings.from_dense(stars(seed=seed)).to_triples(), strict=True)
        lines = ["user,item,rating", *(f"{u},{i},{v:g}" for u, i, v in triples)]
        (tmp_path / name).write_text("\n".join(lines))
    clicks = (f"user-{k % 30},item-{k * k % 41},2026-03-{1 + k // 12:02}T09:00" for k in range(330))
    (tmp_path / "clicks.csv").write_text("\n".join(["user,item,time", *clicks]))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page):
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), namespace)
    assert namespace.keys() - {"__name__", "__builtins__"}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")])
def test_commands_run(page):
    for line in re.findall(r"^\$ consistent-core (.*)", "".join(blocks(page, "console")), re.M):
        assert main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", PAGES[page].read_text(encoding="utf-8")):
        assert (PAGES[page].parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text(encoding="utf-8")
    assert [page for page in PAGES if f"(docs/{page})" not in readme] == ["README.md"]
