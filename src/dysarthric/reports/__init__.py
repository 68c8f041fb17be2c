"""Tables for the terminal, and the parts from which each protocol builds its offline page."""

from dysarthric.reports.curves import Curves
from dysarthric.reports.page import render
from dysarthric.reports.summary import summary_page
from dysarthric.reports.table import Table

__all__ = ["Curves", "Table", "render", "summary_page"]
