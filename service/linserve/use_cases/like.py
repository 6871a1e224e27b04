"""`like`: a training that starts from an earlier version's options and column types."""

from typing import Any

from pydantic import ValidationError

from linserve.readers.spelling import header_key
from linserve.registry.artifact import Artifact
from linserve.registry.trained import Server
from linserve.requests import OF_ONE_REQUEST, TrainOptions
from linserve.schema import roles
from linserve.schema.column_typing.names import is_named_as_person_id
from linserve.schema.column_typing.overrides import ABOUT_ROWS, TYPE_LISTS, Inherited
from linserve.schema.column_typing.personal import are_personal
from linserve.schema.roles import Role
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.errors import LinserveError
from linserve_core.records import Label

_COLUMN_OPTIONS = *ABOUT_ROWS, "id_column"


def inherit(given: TrainOptions, server: Server) -> tuple[TrainOptions, Inherited]:
    """The given options over those of the version that `like` names, and its column types."""
    if given.like is None:
        return given, Inherited()
    number, earlier = _opened(None if given.like == "live" else given.like, server)
    stated = {name: getattr(given, name) for name in given.model_fields_set}
    classes, chosen = earlier.model.classes, choices(earlier)
    options = stated | _merged_lists(chosen, stated) | {"like": number}
    for name, value in chosen.items():
        # An option is dropped if it can't go with those given, as `l2` can't with LDA.
        is_at_odds = _resolved(options, classes) and not _resolved(options | {name: value}, classes)
        if name not in options and (name == "kind" or not is_at_odds):
            options[name] = value
    orders = {column.day_first for column in earlier.layout.columns} - {None}
    if len(orders) == 1 and (options.get("flexible") or options.get("dates")):
        options.setdefault("day_first", orders.pop())
    # What a plain fit left out, a flexible one may learn.
    is_wider = options.get("flexible") and not earlier.options.get("flexible")
    own = {
        k: role
        for k, role in _roles(earlier, number).items()
        if not (is_wider and role.type == "ignored")
    }
    named = [name for option in (*TYPE_LISTS, "segment_by") for name in chosen.get(option, ())]
    named += [chosen["id_column"]] if "id_column" in chosen else []
    inherited = Inherited(own, set(named), "target" not in stated)
    return TrainOptions.model_validate(options), inherited


def _opened(number: int | None, server: Server) -> tuple[int, Artifact]:
    stored = server.version(number)
    if stored is None and number is None:
        detail = "`like` names the live version, and none is. Leave it out, or give a number."
        raise LinserveError("no_live_version", detail)
    if stored is None:
        raise LinserveError(
            "version_not_found", f"`like` names version {number}, and there is none."
        )
    if (artifact := stored.artifact()) is None:
        detail = f"`like` names version {stored.version}, which is damaged. Name another."
        raise LinserveError("damaged_artifact", detail)
    return stored.version, artifact


def _resolved(options: dict[str, Any], classes: list[Label]) -> TrainOptions | None:
    try:
        return resolve_evaluation(resolve_fit(TrainOptions.model_validate(options), classes))
    except (LinserveError, ValidationError):
        return None


def choices(earlier: Artifact) -> dict[str, Any]:
    """A version's options without the defaults, which may be others for new rows and options."""
    chosen = {name: value for name, value in earlier.options.items() if name not in OF_ONE_REQUEST}
    resolved = _resolved(chosen, earlier.model.classes)
    for name in reversed(list(chosen)):
        without = {other: value for other, value in chosen.items() if other != name}
        if _resolved(without, earlier.model.classes) == resolved:
            chosen = without
    return chosen


def _merged_lists(chosen: dict[str, Any], stated: dict[str, Any]) -> dict[str, Any]:
    """The lists of columns add up, and what is said now of a column outweighs what was."""

    def keys(*options: str) -> set[str]:
        return {header_key(name) for option in options for name in stated.get(option) or ()}

    merged: dict[str, Any] = {}
    target = {header_key(stated.get("target") or "")}
    features, typed = keys("features"), keys(*TYPE_LISTS)
    if "features" in chosen and "features" not in stated:
        left_out = keys("ignore") | target
        merged["features"] = [n for n in chosen["features"] if header_key(n) not in left_out]
    for option in {
        "splines",
        "monotone",
        "interactions",
        "reference",
    } & chosen.keys() - stated.keys():
        ignored, own = keys("ignore", *["numeric"] * (option == "reference")), chosen[option]
        kept = [
            one
            for one in own
            if ignored.isdisjoint(map(header_key, [one] if isinstance(one, str) else one))
        ]
        merged[option] = (
            {name: own[name] for name in kept} if isinstance(own, dict) else kept
        ) or None
    for option in TYPE_LISTS:
        if option not in chosen or (option in stated and not stated[option]):
            continue
        dropped = typed | features | target if option == "ignore" else typed
        kept = [name for name in chosen[option] if header_key(name) not in dropped]
        if features and option != "ignore":
            kept = [name for name in kept if header_key(name) in features]
        merged[option] = [*kept, *(stated.get(option) or ())] or None
    return merged


def _roles(earlier: Artifact, number: int) -> dict[str, Role]:
    """Those that no option settled, and so were inferred then."""
    options, layout = earlier.options, earlier.layout
    named = [name for option in TYPE_LISTS for name in options.get(option, ())]
    settled = set(map(header_key, named + [options.get(option, "") for option in _COLUMN_OPTIONS]))
    # An earlier linserve learnt these by default.
    private = {
        header_key(c.name)
        for c in earlier.model.encoder.categories
        if c.levels and (are_personal(c.name, c.levels) or is_named_as_person_id(c.name))
    }
    found = {}
    for column in layout.columns:
        key, id_rank = header_key(column.name), roles.ID.id_rank * (column.name == layout.id_column)
        if column.type == "ignored" and key not in settled and "features" not in options:
            found[key] = Role("ignored", f"Version {number} left it out.", id_rank)
        elif column.type in ("number", "category") and key not in settled and key not in private:
            found[key] = Role(column.type)
    return found
