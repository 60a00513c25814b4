"""What a page holds, and its HTML. The template escapes every text."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined, Template

from fedrl import __version__
from fedrl.reports.charts import Chart
from fedrl.reports.picture import Picture
from fedrl.text import printable

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_TEXT = 300

Cell = str | tuple[str, str]
"""A text, or a text with a smaller one below it."""


class Headline(NamedTuple):
    label: str
    figure: str
    note: str = ""


class PageTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    styles: Sequence[str] = ()
    """Each row's colour in the charts."""


@dataclass
class PageSection:
    title: str
    note: str = ""
    charts: Sequence[Chart] = ()
    picture: Picture | None = None
    table: PageTable | None = None
    code: str = ""


class Page(NamedTuple):
    kind: str
    title: str
    subtitle: str
    notice: str
    headlines: Sequence[Headline]
    sections: Sequence[PageSection]


def render(page: Page) -> bytes:
    style = (_TEMPLATES / "style.css").read_text(encoding="utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    sections = [one for one in page.sections if one.charts or one.picture or one.table or one.code]
    html = _template().render(page=page, sections=sections, style=style, digest=digest, version=__version__)
    return html.encode(errors="backslashreplace")


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False
    )
    environment.filters["brief"] = _brief
    environment.globals["enumerate"] = enumerate
    return environment.from_string((_TEMPLATES / "page.html").read_text(encoding="utf-8"))


def _brief(value: object) -> str:
    text = str(value)
    return printable(text[:_LONGEST_TEXT]) + "…" * (len(text) > _LONGEST_TEXT)
