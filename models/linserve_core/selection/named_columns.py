"""Checking the columns that the options name against those that there are."""

from linserve_core.data.columns import Features
from linserve_core.data.dataset import Dataset
from linserve_core.errors import AS_CATEGORY, LinserveError, did_you_mean, quote, quote_some
from linserve_core.features.categorical import Categorical
from linserve_core.options import FitOptions, refuse_option


def check_named_columns(features: Features, options: FitOptions) -> None:
    """Refuses one that isn't a feature of the type that its option needs."""
    types = dict.fromkeys(features.number_names, "a number") | dict.fromkeys(
        features.dates, "a date"
    )
    types |= dict.fromkeys(features.vectors, "a vector")
    types |= {own.name: "a category" for own in features.categories}
    types |= {own.name: "text" for own in features.texts}
    paired = [column for pair in options.interactions or () for column in pair]
    for option, columns, fitting in [
        ("splines", options.splines, ["a number", "a date"]),
        ("monotone", options.monotone, ["a number", "a date"]),
        ("interactions", paired, ["a number", "a date", "a category"]),
        ("dates", options.dates, ["a date"]),
        ("text", options.text, ["text"]),
        ("reference", options.reference, ["a category"]),
    ]:
        for column in columns or ():
            named = f"`{option}` names {quote(column)}, which is"
            if column not in types:
                refuse_option(f"{named} not a feature.{did_you_mean(column, types)}")
            if types[column] not in fitting:
                cause = f"{named} {types[column]}, and not {' or '.join(fitting)}."
                remedies = [AS_CATEGORY] * (option == "reference")
                raise LinserveError("invalid_option", cause, column, None, option, remedies)


def check_references(dataset: Dataset, options: FitOptions) -> None:
    """Refuses a level that all the rows give no coefficient."""
    wanted = options.reference or {}
    for category in Categorical.learn(dataset, options) if wanted else ():
        if category.name in wanted and category.find(level := wanted[category.name]) is None:
            refuse_option(
                f"`reference` names {quote(level)}, which is no level of {quote(category.name)} "
                f"with a coefficient. Those are {quote_some(category.term_names)}."
            )
