"""``README.md``: the dataset card."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from terrain_pipeline.dataset.folder import REAL_NAME
from terrain_pipeline.dataset.store import Store, Tables
from terrain_pipeline.dataset.summary import summarise

_LISTED = 12


def _text(value: object) -> str:
    """`value` as text that Markdown shows as it is."""
    return re.sub(r"([\\`*\[\]<>|&#~$!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", str(value))


def _values(value: float | Sequence[float] | Mapping[str, Any]) -> str:
    """A config's H, seeds or relief in words."""
    match value:
        case {"start": start, "count": count}:
            return f"{start} to {start + count - 1}"
        case {"uniform": [low, high]}:
            return f"uniform from {low:g} to {high:g}, drawn by each seed"
        case {"log_uniform": [low, high]}:
            return f"log-uniform from {low:g} to {high:g}, drawn by each seed"
        case [*listed] if len(listed) > _LISTED:
            return f"{len(listed):,} values from {min(listed)} to {max(listed)}"
        case [*listed]:
            return ", ".join(map(str, listed))
    return f"{value:g}"


def write_card(store: Store, path: Path) -> None:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"text": _text, "values": _values}
    beside = store.path.with_name(REAL_NAME)
    real = Tables(beside).provenance["sources"] if store.config["real"] else {}
    source = files(__package__).joinpath("templates/card.md").read_text(encoding="utf-8")
    card = environment.from_string(source).render(
        summarise(store),
        config=store.config,
        provenance=store.provenance,
        arrays=store.arrays,
        real=real,
    )
    path.write_text(card, encoding="utf-8")
