"""A report's document, as HTML and as JUnit XML."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from feint.reports import breakdowns, text
from feint.reports.headline import headline, proved_against

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LINKS_DRAWN, _FAKES_DRAWN = 7, 5


def html(document: text.Document) -> str:
    return (
        _environment()
        .get_template("report.html")
        .render(
            document,
            headline=headline(document),
            figures=text.figures(document),
            proved_against=proved_against(document),
            class_lines=text.class_lines(document),
            quality_lines=text.quality_lines(document),
            budgets=breakdowns.against_budget(document),
            exposure=breakdowns.exposure(document),
            cards=[_card(entry, document) for entry in document["targets"]],
        )
    )


def junit(document: text.Document) -> str:
    page = _environment().get_template("junit.xml").render(document, document=document)
    return _NOT_IN_XML.sub("\ufffd", page)


def _card(entry: text.Document, document: text.Document) -> list[Any]:
    """What the page's script needs to list and draw one target."""
    drawn, fakes = {entry["target"]: 0}, []
    for fake in entry["fakes"][:_FAKES_DRAWN]:
        for end in fake["links"]:
            if len(drawn) <= _LINKS_DRAWN:
                drawn.setdefault(end, len(drawn))
        ends = [drawn[end] for end in fake["links"] if end in drawn]
        fakes.append([ends, [other for other in fake["fake_links"] if other < _FAKES_DRAWN]])
    beside = {end for fake in entry["fakes"] for end in fake["neighbours"]}
    nodes = [[text.printable(name), int(name in beside)] for name in drawn]
    hidden = entry["edges"] - sum(len(ends) + len(others) for ends, others in fakes)
    return [entry["verdict"], entry["queries"], text.story(entry, document), nodes, fakes, hidden]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("feint.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"story": text.story, "percent": "{:.1%}".format}
    environment.filters |= {"count": "{:,}".format, "number": "{:.3g}".format}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
