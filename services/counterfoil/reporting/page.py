"""The revocation report as one HTML page that runs nothing and fetches nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from counterfoil.reporting import wording
from counterfoil.reporting.layers import sheet
from counterfoil.reporting.layout import text
from counterfoil_events.values import Json


def _shown(value: object) -> str:
    """Every value that a template prints is made inert here, and then escaped."""
    return value if isinstance(value, Markup) else text(value).plain


TEMPLATES = Environment(
    loader=PackageLoader("counterfoil.reporting"),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"sheet": sheet, "wording": wording}


def report_page(report: Json) -> str:
    return TEMPLATES.get_template("report.html").render(report=report)
