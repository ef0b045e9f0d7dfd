"""Assembles the page as one file that loads nothing."""

import base64
import hashlib
from importlib.resources import files
from string import Template

import msgspec

_SHARED = ("dom", "words", "state", "chart", "layers")
_PICTURES = ("timeline", "horizons", "classes", "versions", "evaluation")
_CARDS = ("incidents", "list", "series", "verdict", "page")
_SCRIPTS = ("vendor/uPlot.iife.min.js", *(f"{name}.js" for name in _SHARED + _PICTURES + _CARDS))
_STYLES = ("vendor/uPlot.min.css", "page.css")


def page(report: object = None) -> str:
    """The HTML of `report`, or of the live page if there is none."""
    script, style = _read(*_SCRIPTS), _read(*_STYLES)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "connect-src 'self'; img-src data:"
    )
    # With no "<" in it, no text in the data can end the element that holds it.
    data = msgspec.json.encode(report).decode().replace("<", r"\u003c")
    template = Template(_read("page.html"))
    return template.substitute(policy=policy, style=style, script=script, report=data)


def _read(*names: str) -> str:
    folder = files("stream_cp_connectors.web") / "static"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
