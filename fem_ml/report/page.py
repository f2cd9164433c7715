"""A report's contents, and writing them."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from fem_ml.atomic import replacing


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]


@dataclass
class Section:
    title: str
    text: str
    table: Table | None = None
    #: Bytes are a GIF.
    figures: Sequence[Figure | bytes] = ()


@dataclass
class Report:
    """The numbers of report.json, a short table of the main ones, and the path of report.html."""

    numbers: dict[str, Any]
    summary: Table
    path: Path

    @classmethod
    def write(
        cls, directory: Path, title: str, numbers: dict[str, Any], summary: Table, sections: list[Section]
    ) -> "Report":
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["embedded"] = _embedded
        template = environment.from_string(files("fem_ml.report").joinpath("page.html").read_text(encoding="utf-8"))
        texts = {
            "report.json": json.dumps({"version": 1, **numbers}, indent=2, allow_nan=False),
            "report.html": template.render(title=title, summary=summary, sections=sections),
        }
        for name, text in texts.items():
            with replacing(directory / name) as scratch:
                scratch.write_text(text, encoding="utf-8")
        return cls(numbers, summary, directory / "report.html")


def _embedded(figure: Figure | bytes) -> str:
    if isinstance(figure, bytes):
        return f"data:image/gif;base64,{base64.b64encode(figure).decode()}"
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
