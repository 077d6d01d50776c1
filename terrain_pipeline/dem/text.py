"""What GDAL passes over in ASCII grids and XYZ files."""

import re
from pathlib import Path

_NUMERIC = b"0123456789+-.,;eE \t\r\n\x1a"
_DATA = re.compile(rb"\s*([-+.\d]|nan|null)", re.IGNORECASE)
_NOT_NUMBERS = re.compile(rb"nan|null|inf", re.IGNORECASE)
_BLOCK = 2**22


def column_names(path: Path) -> list[str]:
    """The words of an XYZ file's first line, in lower case."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return re.findall(r"[a-z]+", file.readline(200).lower())


def check_numbers(path: Path) -> None:
    """Refuse words among the numbers, such as NA, which GDAL would read as a height of 0."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = next((line for line in file if _DATA.match(line.encode())), "")
        block = first + file.read(_BLOCK)
        while block:
            content = (block + file.readline()).encode()
            if _NOT_NUMBERS.sub(b"", content.translate(None, _NUMERIC)):
                words = re.split(rb"[\s,;]+", content)
                word = next(w for w in words if _NOT_NUMBERS.sub(b"", w.translate(None, _NUMERIC)))
                raise OSError(
                    f"{path.name} has {word.decode()!r:.40} among its numbers: "
                    "replace it with a number that is given as nodata"
                )
            block = file.read(_BLOCK)
