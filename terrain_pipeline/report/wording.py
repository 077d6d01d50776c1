"""Numbers as the report's sentences give them."""

from collections.abc import Sequence


def length(metres: float) -> str:
    value, unit = (metres / 1000, "km") if metres >= 999.5 else (metres, "m")
    return f"{float(f'{value:.3g}'):,g} {unit}"


def cells(spacing: Sequence[float]) -> str:
    return " by ".join(dict.fromkeys(map(length, spacing)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
