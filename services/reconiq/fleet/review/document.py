"""The review as HTML: its body for the dashboard, and one self-contained file to print and sign."""

from functools import cache
from importlib.metadata import version

import jinja2
from markupsafe import Markup

from reconiq.fleet.drift.headers import day
from reconiq.fleet.limits.levels import QUANTITIES
from reconiq.fleet.review import figures, plots
from reconiq.fleet.review.review import Review
from reconiq.presentation.labels import printable

COLUMNS = {
    "CT": ("diameter_mm", "ctdivol_mgy", "ssde_mgy", "dlp_mgy_cm", "dprime", "noise_hu"),
    "MR": ("snr", "f50_per_mm", "ghosting_percent", "perceptual"),
}
MOST_OUTLIERS = 10  # of each protocol; the spreadsheet has them all
CAVEAT = (
    "A saving is evidence for a physicist, not a clearance to change a protocol. reconiq monitors image quality and "
    "is not a diagnostic device. This review is not the CMS measure of CT dose and image quality, and does not "
    "stand in for it."
)


def document_html(review: Review) -> str:
    return _templates().get_template("document.html").render(review=review, linked=False)


def body_html(review: Review) -> Markup:
    """The review with its styles, for a page of the dashboard, to whose other pages it links."""
    return Markup(_templates().get_template("body.html").render(review=review, linked=True))


def _text(value: object) -> object:
    return printable(value) if type(value) is str and not value.isprintable() else value


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_text,
    )
    templates.globals |= {"COLUMNS": COLUMNS, "MOST_OUTLIERS": MOST_OUTLIERS, "CAVEAT": CAVEAT}
    templates.globals |= {"marker": plots.marker, "QUANTITIES": QUANTITIES, "VERSION": version("reconiq")}
    templates.filters |= {
        "number": figures.number,
        "noun": figures.noun,
        "unit": figures.unit,
        "day": day,
        "grouped": "{:,.0f}".format,
        "percent": _percent,
        "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
    }
    return templates


def _percent(share: float) -> str:
    """A share that is neither none nor all is never rounded to either."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
