"""Query an export with someone else's engine: sql_query.py PATH SQL...

A file is opened with Python's sqlite3. A directory's Parquet files become DuckDB's view `records`.
Prints one JSON list of rows a query.
"""

import json
import sqlite3
import sys
from pathlib import Path
from typing import Any

import duckdb


def connect(path: Path) -> sqlite3.Connection | duckdb.DuckDBPyConnection:
    if path.is_file():
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    connection = duckdb.connect()
    connection.read_parquet(f"{path}/**/*.parquet").create_view("records")
    return connection


def rows(cursor: sqlite3.Cursor | duckdb.DuckDBPyConnection) -> list[dict[str, Any]]:
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def main() -> None:
    connection = connect(Path(sys.argv[1]).absolute())
    json.dump([rows(connection.execute(query)) for query in sys.argv[2:]], sys.stdout)


if __name__ == "__main__":
    main()
