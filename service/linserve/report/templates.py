"""The report's templates, which escape all that they are given."""

import jinja2

from linserve.report import wording
from linserve.schema.date_columns import iso_text
from linserve_core.data.labels import label_text

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("linserve.report", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "figure": wording.figure,
    "percent": wording.percent,
    "number": wording.number,
    "p_value": wording.p_value,
    "span": wording.span,
    "named": wording.named,
    "label": label_text,
    "date": iso_text,
    "short": wording.shortened,
    "with_code": wording.with_code,
    "setting": wording.setting,
}
