"""A document as one HTML file that needs no network and no script."""

from orchestrator.report.html.page import render

__all__ = ["render"]
