"""A dataset may grow freely. Anything else needs ``replace: true``."""

from typing import Any

from terrain_pipeline.dataset.layout import slices
from terrain_pipeline.dataset.plan import Plan
from terrain_pipeline.dataset.store import Store, Tables


def check_nothing_is_lost(plan: Plan, store: Store | None, real: Tables | None) -> None:
    """Refuse a plan that would drop or change a published tile."""
    if store is not None and (loss := _loss(plan, store)):
        raise _refusal(loss, store)
    if real is not None and (loss := _real_loss(plan, real.provenance["definition"])):
        raise _refusal(loss, real)


def _refusal(loss: str, store: Tables) -> ValueError:
    return ValueError(
        f"{loss}, which would drop or change tiles of {store.path}: "
        "keep them in the config, choose another name, or set replace: true to allow that"
    )


def _changed(key: str, old: Any, new: Any) -> str:
    return f"{key}: changes from {old} to {new}"


def _loss(plan: Plan, store: Store) -> str | None:
    old, new = store.layout, plan.layout
    for label, recipe in store.provenance["recipes"].items():
        if label not in plan.recipes:
            return f"generators: {label!r} is left out"
        for key, value in plan.recipes[label].items():
            if recipe[key] == value:
                continue
            if key == "version":
                return f"generators: the algorithm of {label!r} is now version {value}"
            if key in ("generator", "options"):
                return f"generators: the name or options of {label!r} change"
            return _changed(key, recipe[key], value)
    if dropped := set(old.hursts) - set(new.hursts):
        return f"hurst: {min(dropped)} is left out"
    for places in slices(len(old.seeds), 2**20):
        seeds = old.seeds[places]
        if (lost := seeds[new.seeds.positions(seeds) < 0]).size:
            return f"seeds: {lost[0]} is left out, of the {len(old.seeds):,} that the dataset has"
    if store.config["splits"] != plan.resolved["splits"]:
        return _changed("splits", store.config["splits"], plan.resolved["splits"])
    if store.config["store_elevation"] and not plan.config.store_elevation:
        return _changed("store_elevation", "true", "false")
    return None


def _real_loss(plan: Plan, old: dict[str, Any]) -> str | None:
    for label, options in old["config"]["real"].items():
        if label not in plan.config.real:
            return f"real: {label!r} is left out"
        # A source may move, so long as it holds the same bytes.
        same_bytes = list(old["inputs"][label].values()) == list(plan.inputs[label].values())
        moved = {"source": None}
        if not same_bytes or options | moved != plan.resolved["real"][label] | moved:
            return f"real: the files or options of {label!r} change"
    if old["config"]["window"] != plan.config.window:
        return _changed("window", old["config"]["window"], plan.config.window)
    return None
