"""What one value means. `columns` has faster ways to the same results for ordinary values."""

import ast
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

# How spreadsheets, R and databases write "no value" where a number belongs.
_DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}")
NO_NUMBER = frozenset(["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", *_DASHES])
LONE_CLASS = ""
EXACT_INTEGERS = 2**53  # a float holds every integer below this
UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}  # in seconds

_PLAIN_TYPES = frozenset([str, float, int, bool, type(None), list, dict])
_FULL_WIDTH = 0xFEE0  # how far the full-width forms lie above ASCII
_TO_ASCII = {code + _FULL_WIDTH: chr(code) for code in range(0x21, 0x7F)} | {0x2212: "-"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_SPACES = re.compile("[ \u00a0\u2000-\u200a\u202f\u205f\u3000]+")  # of any width
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+' """, re.VERBOSE)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[,'\s]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[.'\s]\d{3})+(?:,\d*)?"),
}


class Unreadable(ValueError):
    """A value does not fit its field. The message completes "FIELD ..."."""

    code = "wrong_type"


def shown(value: object) -> str:
    """A value as a message quotes it: short, on one line."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


def plain(value: Any) -> Any:
    """A scalar of numpy, pandas or Arrow, or an array of one element, as Python's own type."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]")  # any finer, and `item` gives an integer
    if value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        return value.item()
    return value.as_py() if hasattr(value, "as_py") else value


def read_text(value: object) -> str | None:
    """An id. 7, 7.0 and "7" are the same; "007" is not."""
    match value := plain(value):
        case None:
            return None
        case str() if value.isascii() or not _SURROGATE.search(value):
            return str.__str__(value) or None  # `str` would give an enum member's name
        case bool():
            return "true" if value else "false"
        case float() if abs(value) < EXACT_INTEGERS:
            return str(int(value)) if value.is_integer() else repr(value)
        case float() if math.isfinite(value):
            raise Unreadable(f"is {shown(value)}, which has lost digits: store it as text")
        case int() | Decimal() | UUID() | date():
            return str(value)
        case timedelta():
            return duration_text(value.total_seconds())
        case bytes():
            return value.decode(errors="backslashreplace") or None
    raise Unreadable(f"must be text or a number, not {shown(value)}")


def duration_text(seconds: float) -> str:
    """A length of time in the largest unit in which it is whole, up to days.

    >>> duration_text(172_800), duration_text(5400), duration_text(0.5)
    ('2d', '90m', '0.5s')
    """
    whole = (f"{seconds // each:.0f}{unit}" for unit, each in UNITS.items() if not seconds % each)
    return next(whole, f"{seconds}s")


def read_name(value: object) -> str | None:
    """A key, version, group or horizon. Names that look the same are the same.

    >>> read_name(" north\N{NO-BREAK SPACE} shop "), read_name("u\u0308") == "\u00fc"
    ('north shop', True)
    """
    if value is None:
        return None
    text = value if type(value) is str and value.isascii() else read_text(value) or ""
    text = unicodedata.normalize("NFC", text).strip()
    return (text if text.isprintable() and "  " not in text else _SPACES.sub(" ", text)) or None


def class_name(value: object) -> str:
    """A class as text. Whole numbers read the same whatever their type."""
    value = plain(value)
    if isinstance(value, float) and not abs(value) < EXACT_INTEGERS:
        return repr(value)
    return read_text(value) or ""


def read_number(value: Any, decimal: str | None = None) -> float | None:
    """A number. Given the `decimal` mark, its text may have thousands separators."""
    if (value := plain(value)) is None:
        return None
    if isinstance(value, str):
        return _parse_number(value, decimal)
    try:
        if not isinstance(value, bool | bytes):
            return float(value)
    except OverflowError:
        raise Unreadable("is too large a number") from None
    except (TypeError, ValueError):
        pass
    advice = ": give each step its own event, with a `horizon`" * _is_list(value)
    raise Unreadable(f"must be a number, not {shown(value)}{advice}")


def number_text(value: str) -> str:
    """A number's text with no spaces around it, and with its digits and signs in ASCII."""
    return (value if value.isascii() else value.translate(_TO_ASCII)).strip()


def _parse_number(value: str, decimal: str | None) -> float | None:
    text = number_text(value)
    if text.lower() in NO_NUMBER:
        return None
    if decimal and _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d+\-{decimal}]", "", text)
    try:
        if "_" not in text and not (decimal == "," and "." in text):
            return float(text.replace(",", ".") if decimal == "," else text)
    except ValueError:
        pass
    marked = re.fullmatch(r"[+-]?\d+[.,][\d.,]+", text)
    advice = ": input.decimal sets the decimal mark" if marked else ""
    raise Unreadable(f"must be a number, not {shown(value)}{advice}")


def read_label(value: Any) -> float | str | None:
    """A number, or a class as text. Which of them it should be is the engine's to say."""
    value = plain(value)
    if isinstance(value, bool) or (isinstance(value, int) and abs(value) >= EXACT_INTEGERS):
        return read_text(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    return (read_text(value) or "").strip() or None


def read_numbers(value: Any) -> list[float] | None:
    """A list of numbers, or its text: `[1, 2]`, `[1. 2.]` or `1 2`."""
    if isinstance(value, str):
        if value.strip().lower() in NO_NUMBER:
            return None
        if re.search(r"[\[({,; ]", value.strip()):  # a lone number is no list
            value = re.split(r"\s*[,;]\s*|\s+", value.strip("[](){} \n"))
    if not _is_list(value):
        raise Unreadable(f"must be a list of numbers, not {shown(value)}")
    return [_read_item(item) for item in value]


def read_class_weights(value: Any) -> list[tuple[str, float]] | None:
    """A number for each class. The classes of a bare list are "0", "1" and so on.

    One number alone, in a list or not, is a binary classifier's. Its class is `LONE_CLASS`.
    """
    with suppress(Unreadable):
        if (number := read_number(value)) is not None:
            return [(LONE_CLASS, number)]
    if isinstance(value, str):
        value = _parse_object(value) if value.lstrip().startswith("{") else read_numbers(value)
        if value is None:
            return None
    if hasattr(value, "items"):
        pairs = [(name, weight) for name, weight in value.items() if weight is not None]
    elif _is_list(value):
        pairs = list(enumerate(value))
        if len(pairs) == 1:
            return [(LONE_CLASS, _read_item(pairs[0][1]))]
    else:
        raise Unreadable(f"must be an object with a number for each class, not {shown(value)}")
    return [(class_name(name), _read_item(weight)) for name, weight in pairs]


def read_classes(value: Any) -> list[str] | None:
    """A set of classes, or its text: `["a", "b"]`, `['a' 'b']`, `{a, b}`, `a|b` or `a`."""
    if isinstance(value, str):
        if (text := value.strip()) in ("", "NA", "NaN", "nan", "NULL", "null"):
            return None
        if text[0] + text[-1] in ("[]", "{}", "()"):
            text = text[1:-1]
        if _QUOTED.sub("", text).strip(", \n"):
            are_numbers = re.fullmatch(r"[\d\s.-]+", text)  # numpy writes no commas
            value = text.split() if are_numbers else re.split(r"[,;|]", text)
        else:
            value = [_parse_object(item) for item in _QUOTED.findall(text)]
    elif not isinstance(value, Set) and not _is_list(value):
        if value != value:  # how pandas marks an absent one
            return None
        value = [value]
    names = [class_name(item).strip() for item in value]
    if "" in names:
        raise Unreadable("must hold only classes, and no empty value")
    return names


def _is_list(value: object) -> bool:
    ordered = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    return ordered and getattr(value, "ndim", 1) == 1


def _read_item(item: object) -> float:
    try:
        number = read_number(item)
    except Unreadable:
        number = None
    if number is None:
        raise Unreadable(f"must hold only numbers, not {shown(item)}")
    return number


def _parse_object(text: str) -> Any:
    """An object in JSON, or in Python's notation, which is how pandas writes one to CSV."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass
    try:
        parsed = ast.literal_eval(text.strip())
        msgspec.json.encode([str(name) for name in parsed])  # escapes can spell invalid Unicode
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise Unreadable(f"is not a JSON object: {shown(text)}") from None
    return parsed
