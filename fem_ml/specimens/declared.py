"""Gmsh and VTK allocate what a file declares before they read it, so a false count is refused here first."""

import mmap
import re
import struct
from pathlib import Path

# Compression lets a VTU file hold many points in a byte.
_MOST_PER_BYTE = 100
_COUNTS = re.compile(rb'NumberOf(?:Points|Cells)="\s*(\d+)')


def require_plausible(path: Path) -> None:
    """Of a .msh or .vtu file."""
    if not (size := path.stat().st_size):
        raise ValueError("it is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        counts = _gmsh_counts(text) if path.suffix.lower() == ".msh" else list(map(int, _COUNTS.findall(text)))
    if max(counts, default=0) > _MOST_PER_BYTE * size:
        raise ValueError(f"it declares {max(counts):,} points or cells, and has only {size:,} bytes")


def _gmsh_counts(text: mmap.mmap) -> list[int]:
    counts, packed = list[int](), re.match(rb"\$MeshFormat\s+4\S* 1 8", text[:40])
    for section in (b"\n$Nodes", b"\n$Elements"):
        if (at := text.find(section)) >= 0:
            header = text[at + 1 : at + 200].partition(b"\n")[2]
            line = header.partition(b"\n")[0]
            counts += struct.unpack_from("2Q", header) if packed else map(int, re.findall(rb"\d+", line)[:2])
    return counts
