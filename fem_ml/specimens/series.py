"""Time series of fields on 2D meshes: XDMF, PVD, numbered VTU files and Exodus."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fem_ml.specimens import xdmf
from fem_ml.specimens.declared import require_plausible

_EXODUS = (".e", ".exo", ".ex2", ".exodus")


@dataclass(frozen=True)
class MeshField:
    points: np.ndarray
    triangles: np.ndarray
    #: (points or triangles, components)
    values: np.ndarray
    at_points: bool


class Frame:
    """One time's grids. A file may hold a grid for each field, or one for each block of cells."""

    def __init__(self, path: Path, grids: list[Any]) -> None:
        self.path, self._grids = path, grids
        self.names = sorted({name for grid in grids for name in _names(grid)})

    def field(self, name: str) -> MeshField:
        """By name, in any letter case."""
        from vtkmodules.util.numpy_support import vtk_to_numpy
        from vtkmodules.vtkFiltersCore import vtkAppendFilter
        from vtkmodules.vtkFiltersGeneral import vtkDataSetTriangleFilter

        # VTK names a tensor that it puts together from an Exodus file with a final underscore.
        alike = [other for other in self.names if other.casefold().rstrip("_") == name.casefold()]
        matches = [name] if name in self.names else alike
        if not matches:
            raise ValueError(f"{self.path} has no field {name!r}; its fields are {', '.join(self.names) or 'none'}")
        whole, split = vtkAppendFilter(), vtkDataSetTriangleFilter()
        for grid in self._grids:
            if matches[0] in _names(grid):
                whole.AddInputData(grid)
        split.SetInputConnection(whole.GetOutputPort())
        split.Update()
        grid = split.GetOutput()
        points, cells = vtk_to_numpy(grid.GetPoints().GetData()).astype(float), grid.GetCells()
        starts, nodes = vtk_to_numpy(cells.GetOffsetsArray()), vtk_to_numpy(cells.GetConnectivityArray())
        kept = np.diff(starts) == 3
        if not np.isfinite(points).all() or not kept.any() or np.ptp(points[:, 2]) > 1e-9 * np.ptp(points):
            raise ValueError(f"{self.path} does not hold a 2D mesh in a plane of constant z")
        at_points = bool(grid.GetPointData().HasArray(matches[0]))
        array = (grid.GetPointData() if at_points else grid.GetCellData()).GetArray(matches[0])
        values = vtk_to_numpy(array).astype(float).reshape(array.GetNumberOfTuples(), -1)
        if not np.isfinite(values).all():
            raise ValueError(f"{self.path}: the field {name!r} holds NaN or infinity")
        triangles = nodes[starts[:-1][kept, None] + np.arange(3)]
        return MeshField(points[:, :2], triangles, values if at_points else values[kept], at_points)


#: Each frame's time, and a function that reads it.
Series = list[tuple[float, Callable[[], Frame]]]


def open_series(paths: Sequence[str | Path]) -> list[Series]:
    """A series for each file, except that VTU files whose names differ in their last number alone make one."""
    groups: dict[tuple[Path, str], list[Path]] = {}
    for path in map(Path, paths):
        if not path.is_file():
            raise FileNotFoundError(f"{path} does not exist")
        numbered = path.suffix.lower() in (".vtu", ".pvtu")
        groups.setdefault((path.parent, re.sub(r"\d+(?=\D*$)", "#", path.name) if numbered else path.name), []).append(
            path
        )
    return [_open(files) for files in groups.values()]


def _open(files: list[Path]) -> Series:
    path, suffix = files[0], files[0].suffix.lower()
    if suffix in (".vtu", ".pvtu"):
        numbered = {float(["0", *re.findall(r"\d+", file.name)][-1]): file for file in files}
        return [(time, partial(_read_vtk, [numbered[time]])) for time in sorted(numbered)]
    if suffix == ".pvd":
        parts: dict[float, list[Path]] = {}
        for entry in _xml(path).iter("DataSet"):
            parts.setdefault(float(entry.get("timestep", 0)), []).append(
                path.parent / entry.get("file", "").replace("\\", "/")
            )
        if not parts:
            raise ValueError(f"{path} lists no files")
        return [(time, partial(_read_vtk, parts[time])) for time in sorted(parts)]
    if suffix in (".xdmf", ".xmf"):
        if not (grids := xdmf.grids_by_time(root := _xml(path))):
            raise ValueError(f"{path} holds no fields")
        return [(time, partial(_read_xdmf, path, root, grids[time])) for time in sorted(grids)]
    if suffix not in _EXODUS:
        raise ValueError(f"{path}: a series is read from .xdmf, .pvd, .vtu, .pvtu or Exodus (.e, .exo) files")
    from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline

    with _strictly(path):
        reader = _exodus_reader(path)
        times = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS()) or [0.0]

    def read(time: float) -> Frame:
        with _strictly(path):
            reader.UpdateTimeStep(time)
        return Frame(path, list(_leaves(reader.GetOutputDataObject(0))))

    return [(time, partial(read, time)) for time in times]


def _read_xdmf(path: Path, root: ElementTree.Element, grids: list[ElementTree.Element]) -> Frame:
    return Frame(path, [xdmf.read_grid(path, root, grid) for grid in grids])


def _exodus_reader(path: Path) -> Any:
    from vtkmodules.vtkIOExodus import vtkExodusIIReader

    reader = vtkExodusIIReader()
    reader.SetFileName(str(path))
    reader.ApplyDisplacementsOff()
    reader.GenerateObjectIdCellArrayOff()
    reader.UpdateInformation()
    for kind in (reader.NODAL, reader.ELEM_BLOCK):
        reader.SetAllArrayStatus(kind, 1)
    return reader


def _read_vtk(paths: list[Path]) -> Frame:
    from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

    grids: list[Any] = []
    for path in paths:
        with _strictly(path):
            require_plausible(path)
            reader = vtkXMLGenericDataObjectReader()
            reader.SetFileName(str(path))
            reader.Update()
            grids += _leaves(reader.GetOutputDataObject(0))
    return Frame(paths[0], grids)


def _xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not complete XML: {error}") from error


def _leaves(data: Any) -> Iterator[Any]:
    if data is not None and data.IsA("vtkMultiBlockDataSet"):
        for index in range(data.GetNumberOfBlocks()):
            yield from _leaves(data.GetBlock(index))
    elif data is not None and data.IsA("vtkDataSet") and data.GetNumberOfCells():
        yield data


def _names(grid: Any) -> list[str]:
    names = (
        data.GetArrayName(k)
        for data in (grid.GetPointData(), grid.GetCellData())
        for k in range(data.GetNumberOfArrays())
    )
    return [name for name in names if name and not name.startswith("vtk")]


@contextmanager
def _strictly(path: Path) -> Iterator[None]:
    """VTK prints its errors and carries on. Here they raise."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    before, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(window)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    finally:
        vtkOutputWindow.SetInstance(before)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_INFO)
    if "ERROR" in window.GetOutput():
        raise ValueError(f"{path} is missing, incomplete, or not in the format that its name says")
