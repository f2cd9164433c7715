"""Series of fields for ParaView: a .pvd file, and a folder of .vtu files beside it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fem_ml.atomic import refuse_existing, replacing

_CELLS = {(2, 3): "triangle", (2, 4): "quad", (3, 4): "tetra", (3, 8): "hexahedron"}
Fields = Mapping[str, np.ndarray]


def write_series(
    path: str | Path,
    points: np.ndarray,
    cells: np.ndarray,
    frames: Iterable[tuple[float, Fields, Fields]],
    overwrite: bool = False,
) -> Path:
    """Each frame is its time, its fields at the points and its fields in the cells: scalars, vectors or tensors."""
    import meshio

    path = Path(path)
    if path.suffix.lower() != ".pvd":
        raise ValueError(f"{path}: the name of a ParaView series ends in .pvd")
    refuse_existing([path], overwrite)
    path.unlink(missing_ok=True)
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection, blocks = ElementTree.SubElement(root, "Collection"), [(_CELLS[points.shape[1], cells.shape[1]], cells)]
    for index, (time, at_points, in_cells) in enumerate(frames):
        name = f"{path.stem}.frames/{index:05d}.vtu"
        point_data = {key: _in_3d(value) for key, value in at_points.items()}
        cell_data = {key: [_in_3d(value)] for key, value in in_cells.items()}
        with replacing(path.parent / name) as scratch:
            meshio.write_points_cells(scratch, _in_3d(points), blocks, point_data, cell_data)
        ElementTree.SubElement(collection, "DataSet", timestep=repr(float(time)), file=name)
    with replacing(path) as scratch:
        ElementTree.ElementTree(root).write(scratch, "utf-8", xml_declaration=True)
    return path


def _in_3d(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, [(0, 0)] + [(0, 3 - size) for size in values.shape[1:]])
    return padded.reshape(len(values), -1) if values.ndim > 1 else padded
