"""DuckDB, set up to touch nothing but the local files that it is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from consistent_core.errors import TooLargeError
from consistent_core.runtime.memory import memory_limit
from consistent_core.runtime.threads import thread_count


@contextmanager
def database(threads: int | None = None) -> Iterator[Any]:
    """A connection to an empty database in memory."""
    import duckdb

    settings = {
        "threads": str(threads or thread_count()),
        "memory_limit": f"{int(0.8 * memory_limit())}B",
        "temp_directory": "",
        "autoinstall_known_extensions": "false",
        "autoload_known_extensions": "false",
    }
    try:
        with duckdb.connect(config=dict(settings)) as connection:
            connection.execute("set enable_progress_bar = false")
            yield connection
    except duckdb.OutOfMemoryException:
        raise TooLargeError(
            f"the table needs more than the {memory_limit() / 1e9:,.1f} GB of memory that this "
            "process may use"
        ) from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # DuckDB's word for Ctrl-C
            raise KeyboardInterrupt from None
        raise


def literal(text: object) -> str:
    """`text` as a string in SQL."""
    return "'" + str(text).replace("'", "''") + "'"


def first_line(error: Exception) -> str:
    """The cause in a library's message, without its advice to programmers."""
    return str(error).partition("\n")[0]
