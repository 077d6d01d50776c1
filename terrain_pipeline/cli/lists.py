"""Lists as people type them in one argument."""

import re

_MAX_RANGE = 10**7


def split_list(text: str) -> list[str]:
    """The items of ``1,2``, ``1 2`` or ``[1, 2]``."""
    return re.split(r"\s*,\s*|\s+", text.strip("[]() "))


def numbers(key: str, text: str) -> list[float]:
    """The numbers in ``0.3,0.7`` or ``0..7``. Whole ones stay exact, however large."""
    found: list[float] = []
    for item in split_list(text):
        if ends := re.fullmatch(r"(\d+)\.\.(\d+)", item):
            if not 0 <= int(ends[2]) - int(ends[1]) < _MAX_RANGE:
                raise ValueError(f"{key}: {item} must ascend, by less than {_MAX_RANGE:,}")
            found += range(int(ends[1]), int(ends[2]) + 1)
            continue
        try:
            found.append(int(item) if item.isdecimal() else float(item))
        except ValueError:
            raise ValueError(
                f"{key}: {item!r} is not a number: give one, a list such as 1,2 or a range "
                "such as 0..7"
            ) from None
    return found
