"""Print results for people, or as JSON for programs."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _plain(value: Any) -> Any:
    """`value` in JSON's own types, in which NaN and infinity are null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.5g}"
    return "-" if value is None else str(value)


def _print_rows(result: Mapping[str, Any], indent: str) -> None:
    width = max(map(len, result), default=0)
    for key, value in result.items():
        if isinstance(value, Mapping):
            print(f"{indent}{key}")
            _print_rows(value, indent + "  ")
        else:
            print(f"{indent}{key:{width}}  {_text(value)}")


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print `result`, which may be nested and hold NumPy values, as JSON or as a table."""
    if as_json:
        print(json.dumps(_plain(result), indent=2))
    else:
        _print_rows(_plain(result), "")
