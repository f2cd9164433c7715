"""Settings that users give, in Python or in a TOML file, with messages that name the faulty key."""

import tomllib
from pathlib import Path
from typing import Any, Self

import pydantic


class Checked(pydantic.BaseModel):
    """Unknown keys, NaN and infinity are refused, with a plain ValueError."""

    model_config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise ValueError("; ".join(map(_described, error.errors()))) from None

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            if not (text := Path(path).read_text(encoding="utf-8-sig", errors="replace")).strip():
                raise ValueError("it is empty")
            return cls(**tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{path} is not valid TOML: {error}") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error


def _described(fault: Any) -> str:
    place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause
