"""Reports: report.json for programs, and a self-contained report.html for people."""

from fem_ml.report.page import Report, Section, Table

__all__ = ["Report", "Section", "Table"]
