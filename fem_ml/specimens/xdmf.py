"""XDMF time series, from their XML and HDF5. meshio cannot read DOLFINx's layout, and VTK's readers crash on it."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from fem_ml.hdf5 import require_stored

_CORNERS = {"tri": 3, "qua": 4}


def grids_by_time(root: Element) -> dict[float, list[Element]]:
    """The grids that hold fields."""
    times: dict[float, list[Element]] = {}
    for grid in root.iterfind(".//Grid[Attribute]"):
        stamp = grid.find("Time")
        times.setdefault(0.0 if stamp is None else float(stamp.get("Value", 0)), []).append(grid)
    return times


def read_grid(path: Path, root: Element, grid: Element) -> Any:
    """As a VTK grid of its cells' corners. One without a mesh of its own refers to the file's first."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import VTK_QUAD, VTK_TRIANGLE, vtkCellArray, vtkUnstructuredGrid

    try:
        topology, geometry = ([*grid.iter(tag), *root.iter(tag)][0] for tag in ("Topology", "Geometry"))
        kind = topology.get("TopologyType") or topology.get("Type") or ""
        if (corners := _CORNERS.get(kind.lower()[:3])) is None:
            raise ValueError(f"its cells are of type {kind}, and not triangles or quadrilaterals")
        points, cells = _values(path, geometry), _values(path, topology)[:, :corners].astype(np.int64)
        if not 0 <= cells.min() <= cells.max() < len(points):
            raise ValueError("its cells refer to points that it lacks")
        result, places, nodes = vtkUnstructuredGrid(), vtkPoints(), vtkCellArray()
        places.SetData(numpy_to_vtk(np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), deep=True))
        nodes.SetData(corners, numpy_to_vtkIdTypeArray(cells.ravel(), deep=True))
        result.SetPoints(places)
        result.SetCells(VTK_TRIANGLE if corners == 3 else VTK_QUAD, nodes)
        for attribute in grid.iterfind("Attribute"):
            values, at_points = _values(path, attribute), attribute.get("Center", "Node") == "Node"
            if len(values) == len(points if at_points else cells):
                array = numpy_to_vtk(values.reshape(len(values), -1), deep=True)
                array.SetName(attribute.get("Name", ""))
                (result.GetPointData() if at_points else result.GetCellData()).AddArray(array)
    except (IndexError, KeyError, OSError, ValueError) as error:
        raise ValueError(f"{path}: a mesh or its data is missing or damaged: {error}") from error
    return result


def _values(path: Path, owner: Element) -> np.ndarray:
    item = owner.findall("DataItem")[0]
    text, shape = (item.text or "").strip(), [int(size) for size in item.get("Dimensions", "").split()]
    if item.get("Format", "XML") == "XML":
        return np.array(text.split(), float).reshape(shape)
    name, _, key = text.rpartition(":")
    with h5py.File(path.parent / name) as file:
        require_stored(file[key])
        return file[key][()].astype(float).reshape(shape)
