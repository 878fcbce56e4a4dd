"""A report's document, as HTML and as JUnit XML."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from feint.render import text

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def html(document: text.Document) -> str:
    return _render("report.html", document)


def junit(document: text.Document) -> str:
    return _NOT_IN_XML.sub("\ufffd", _render("junit.xml", document))


def _render(template: str, document: text.Document) -> str:
    environment = Environment(
        loader=PackageLoader("feint.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"story": text.story, "percent": "{:.1%}".format}
    return environment.get_template(template).render(document, headline=text.headline(document))
