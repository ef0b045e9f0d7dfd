"""Recognises the tables that forecasting tools write, so that they need no mapping."""

from stream_cp.tables.layouts.layout import Layout, Outputs
from stream_cp.tables.layouts.recognition import KNOWN_NAMES, Request, recognise

__all__ = ["KNOWN_NAMES", "Layout", "Outputs", "Request", "recognise"]
