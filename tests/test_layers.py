"""The shape of the source tree: imports run one way, and Numba and threads stay in their place."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import consistent_core as cc
from consistent_core.canonical.forms import KINDS
from consistent_core.models.registry import MODELS

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "consistent_core"
LAYERS = [
    "errors",
    "runtime",
    "kernels",
    "data",
    "storage",
    "linalg",
    "canonical",
    "lists",
    "models",
    "judges",
    "evaluation",
    "files",
    "api cli",
    "__init__ __main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
# The families of models that each family may build on.
FAMILIES = {"bayes": {"factor"}, "graph": {"neighbours"}}
PARENTS = [("cli",), ("lists",)]  # these are built from their subpackages
SOURCES = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*.py"))}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for name, path in SOURCES.items():
        own = Path(name).parts[0].removesuffix(".py")
        for package, part, *_ in (f"{found}.".split(".") for found in imports(path)):
            assert package != "consistent_bindings", name
            if package == "consistent_core" and part not in (own, "__version__"):
                assert LEVELS[part] < LEVELS[own], f"{name} imports {part}"


def imported_files(path):
    """The source files behind a file's imports."""
    for package, *parts in (found.split(".") for found in imports(path)):
        if package == "consistent_core" and parts != ["__version__"]:
            stems = ("/".join(parts[:length]) for length in range(len(parts), 0, -1))
            files = (stem + ending for stem in stems for ending in (".py", "/__init__.py"))
            yield next(file for file in files if file in SOURCES)


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(imported_files(path)) for name, path in SOURCES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(SOURCES)


def test_what_is_shared_imports_no_family_and_families_stay_apart():
    for name, path in SOURCES.items():
        own = Path(name).parts[:-1]
        for file in imported_files(path):
            other = Path(file).parts[:-1]
            is_beside_or_below = len(other) > 1 and other[0] in own[:1] and other != own
            if is_beside_or_below and file != "canonical/forms/__init__.py" and own not in PARENTS:
                assert other[1] in FAMILIES.get(own[-1], ()), f"{name} imports {file}"


@pytest.mark.parametrize(
    ("libraries", "places"),
    [
        (("numba", "llvmlite"), ("kernels", "cli/messages.py")),
        (("threading.Thread", "concurrent", "multiprocessing"), ("runtime/threads.py",)),
    ],
)
def test_libraries_stay_in_their_place(libraries, places):
    for name, path in SOURCES.items():
        if any(found.startswith(libraries) for found in imports(path)):
            assert name.startswith(places)


def test_every_model_is_public():
    assert all(getattr(cc, kind.__name__) is kind for kind in MODELS.values())


def test_only_its_own_file_tests_the_name_of_a_kind():
    for name, path in SOURCES.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Compare):
                values = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
                assert not set(values) & set(KINDS), f"{name}, line {node.lineno}"
