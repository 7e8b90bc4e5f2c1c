"""Read an export with Python's csv module: read_csv.py DIRECTORY

Prints a JSON object of each file's rows, keyed by its path. A bare cell must be a number or empty.
"""

import csv
import json
import sys
from pathlib import Path


def read(path: Path) -> list[dict[str, str | float]]:
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC, strict=True)
    return [dict(zip(header, map(exact, row), strict=True)) for row in rows]


def exact(cell: str | float) -> str | float:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def main() -> None:
    root = Path(sys.argv[1])
    csv.field_size_limit(1 << 24)
    files = (path for path in sorted(root.rglob("*")) if path.is_file())
    json.dump({str(path.relative_to(root)): read(path) for path in files}, sys.stdout)


if __name__ == "__main__":
    main()
