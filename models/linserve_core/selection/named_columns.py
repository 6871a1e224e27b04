"""Checking the columns that the options of a flexible fit name against those that there are."""

from linserve_core.data.columns import Features
from linserve_core.errors import did_you_mean, quote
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
    ]:
        for column in columns or ():
            named = f"`{option}` names {quote(column)}, which is"
            if column not in types:
                refuse_option(f"{named} not a feature.{did_you_mean(column, types)}")
            if types[column] not in fitting:
                refuse_option(f"{named} {types[column]}, and not {' or '.join(fitting)}.")
