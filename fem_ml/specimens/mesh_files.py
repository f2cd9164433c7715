"""The one mesh reader. Gmsh and VTK files go through their own libraries, and the rest through meshio."""

import contextlib
import io
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fem_ml.learn.mesh import Mesh
from fem_ml.specimens.declared import require_plausible


@dataclass
class _Contents:
    points: np.ndarray
    #: Blocks of cells (c, k), each with its dimension.
    blocks: list[tuple[int, np.ndarray]]
    tags: dict[str, np.ndarray] = field(default_factory=dict)
    point_data: dict[str, np.ndarray] = field(default_factory=dict)


def read_mesh(path: str | Path) -> Mesh:
    """A mesh of one kind of linear cell, without the points that no cell uses. A flat mesh is 2D."""
    return read_mesh_and_fields(path)[0]


def read_mesh_and_fields(path: str | Path) -> tuple[Mesh, dict[str, np.ndarray]]:
    """The mesh, and its point fields (n, ...) by name."""
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    reader = {".msh": _read_gmsh, ".vtu": _read_vtu}.get(path.suffix.lower(), _read_meshio)
    try:
        return _tidy(reader(path))
    except (Exception, SystemExit) as error:
        cause = "it is not a mesh in the format that its name says" if isinstance(error, SystemExit) else error
        raise ValueError(f"{path}: {cause}") from error


def _tidy(contents: _Contents) -> tuple[Mesh, dict[str, np.ndarray]]:
    dimension = max((d for d, cells in contents.blocks if len(cells)), default=0)
    if dimension < 2:
        raise ValueError("it holds no 2D or 3D cells")
    blocks = [cells for d, cells in contents.blocks if d == dimension and len(cells)]
    sizes = sorted({cells.shape[1] for cells in blocks})
    if len(sizes) > 1:
        raise ValueError(f"it mixes cells of {' and '.join(map(str, sizes))} nodes; mesh it with one kind of cell")
    if sizes[0] not in (dimension + 1, 2**dimension):
        raise ValueError(f"its {dimension}D cells have {sizes[0]} nodes; mesh it with linear cells")
    used, cells = np.unique(np.concatenate(blocks), return_inverse=True)
    points = np.asarray(contents.points, float)[used]
    if dimension == 2 and points.shape[1] == 3 and np.ptp(points[:, 2]) > 1e-9 * np.ptp(points):
        raise ValueError("its 2D cells do not lie in a plane of constant z")
    tags = {name: np.searchsorted(used, rows[np.isin(rows, used).all(1)]) for name, rows in contents.tags.items()}
    return Mesh(points[:, :dimension], cells, tags), {name: data[used] for name, data in contents.point_data.items()}


def _read_gmsh(path: Path) -> _Contents:
    import gmsh

    # Gmsh runs as a script any file without this header, and any .opt file that lies beside a mesh.
    with path.open("rb") as file:
        if not file.read(11) == b"$MeshFormat":
            raise ValueError("it does not begin with $MeshFormat, as a Gmsh mesh does")
    require_plausible(path)
    with contextlib.ExitStack() as stack:
        alone = shutil.copyfile(path, Path(stack.enter_context(tempfile.TemporaryDirectory())) / "mesh.msh")
        if gmsh.isInitialized():
            stack.callback(gmsh.model.setCurrent, gmsh.model.getCurrent())
        else:
            gmsh.initialize(readConfigFiles=False, interruptible=False)
            stack.callback(gmsh.finalize)
            gmsh.option.setNumber("General.Terminal", 0)
        gmsh.model.add("fem-ml")
        stack.callback(gmsh.model.remove)
        try:
            gmsh.merge(str(alone))
        except Exception as error:
            raise ValueError(f"Gmsh cannot read it: {str(error).replace(str(alone), path.name)}") from error
        labels, coordinates, _ = gmsh.model.mesh.getNodes()
        order = labels.argsort()

        def cells(dimension: int, entity: int = -1) -> list[np.ndarray]:
            kinds, _, nodes = gmsh.model.mesh.getElements(dimension, entity)
            sizes = (gmsh.model.mesh.getElementProperties(kind)[3] for kind in kinds)
            return [np.searchsorted(labels[order], rows).reshape(-1, k) for rows, k in zip(nodes, sizes, strict=True)]

        tags: dict[str, np.ndarray] = {}
        for dimension, group in gmsh.model.getPhysicalGroups():
            rows = [
                block for e in gmsh.model.getEntitiesForPhysicalGroup(dimension, group) for block in cells(dimension, e)
            ]
            if len({block.shape[1] for block in rows}) == 1:
                tags.setdefault(gmsh.model.getPhysicalName(dimension, group) or str(group), np.concatenate(rows))
        return _Contents(coordinates.reshape(-1, 3)[order], [(d, block) for d in (2, 3) for block in cells(d)], tags)


def _read_vtu(path: Path) -> _Contents:
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkCommand
    from vtkmodules.vtkCommonDataModel import vtkCellTypeUtilities
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

    require_plausible(path)
    reader, errors = vtkXMLUnstructuredGridReader(), []
    for source in (reader, reader.GetExecutive()):
        source.AddObserver(vtkCommand.ErrorEvent, lambda *_: errors.append(True))
    reader.SetParserErrorObserver(reader.GetCommand(1))
    reader.SetFileName(str(path))
    reader.Update()
    grid = reader.GetOutput()
    if errors or not grid.GetNumberOfCells():
        raise ValueError("it is not a complete VTU file with cells")
    kinds, starts, nodes = map(
        vtk_to_numpy, (grid.GetCellTypes(), grid.GetCells().GetOffsetsArray(), grid.GetCells().GetConnectivityArray())
    )
    sizes, data = np.diff(starts), grid.GetPointData()
    blocks = [
        (
            vtkCellTypeUtilities.GetDimension(kind),
            nodes[starts[:-1][(kinds == kind) & (sizes == size), None] + np.arange(size)],
        )
        for kind, size in np.unique(np.stack([kinds, sizes], 1), axis=0).tolist()
    ]
    arrays = filter(None, map(data.GetArray, range(data.GetNumberOfArrays())))
    return _Contents(
        vtk_to_numpy(grid.GetPoints().GetData()), blocks, {}, {a.GetName(): vtk_to_numpy(a) for a in arrays}
    )


def _read_meshio(path: Path) -> _Contents:
    import meshio

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        mesh = meshio.read(path)
    tags = {name: np.asarray(nodes)[:, None] for name, nodes in mesh.point_sets.items()}
    return _Contents(mesh.points, [(block.dim, block.data) for block in mesh.cells], tags, mesh.point_data)
