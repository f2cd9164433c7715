"""The units that files name."""

# A Windows micro sign arrives as the replacement character.
_MICRO = ("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}", "\N{REPLACEMENT CHARACTER}", "u")
_UNITS = {
    "length": {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "in": 0.0254} | {f"{micro}m": 1e-6 for micro in _MICRO},
    "force": {"n": 1.0, "kn": 1e3, "lbf": 4.4482216152605},
    "stress": {"pa": 1.0, "kpa": 1e3, "mpa": 1e6, "gpa": 1e9},
}
PIXELS = ("px", "pixel", "pixels", "pix")


def size(unit: str, kind: str) -> float:
    """In metres, newtons or pascals."""
    if unit.lower() not in _UNITS[kind]:
        known = ", ".join(name for name in _UNITS[kind] if name.isascii())
        raise ValueError(f"{unit!r} is not a unit of {kind} that is known here; those are {known}")
    return _UNITS[kind][unit.lower()]


def stress_name(pascals: float | None) -> str:
    if pascals is None:
        return "force / length²"
    names = {1.0: "Pa", 1e3: "kPa", 1e6: "MPa", 1e9: "GPa"}
    return next((name for value, name in names.items() if abs(pascals / value - 1) < 1e-9), f"x {pascals:g} Pa")
