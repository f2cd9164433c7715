"""Users' meshes, displacement fields and forces."""

from fem_ml.specimens.fields import read_field
from fem_ml.specimens.mesh_files import read_mesh
from fem_ml.specimens.specimen import Specimen, read_specimen
from fem_ml.specimens.tables import read_table

__all__ = ["Specimen", "read_field", "read_mesh", "read_specimen", "read_table"]
