"""The simulator against closed forms, DOLFINx and published results."""

import runpy

import meshio
import numpy as np
import pytest
from programs import ROOT

from fem_ml import fracture
from fem_ml.fracture import Case, Loading, Material
from fem_ml.fracture.geometry import Geometry
from fem_ml.plate.steps import MESHES

CASES = runpy.run_path(ROOT / "benchmarks" / "fracture_cases.py")


@pytest.mark.parametrize("model", ["AT1", "AT2"])
def test_strength(model):
    _, stress, strength = CASES["bar"](model)
    assert stress.max() == pytest.approx(strength, rel=0.02)


def test_wave_speed():
    times, distances, speed = CASES["wave"]()
    assert np.polyfit(times, distances, 1)[0] == pytest.approx(speed, rel=0.01)


@pytest.mark.parametrize("material", [{}, {"model": "AT2"}, {"split": "spectral"}])
def test_energy_balance_through_failure(material):
    _, work, energies = CASES["energy_balance"](**material)
    assert abs(sum(energies.values()) - work).max() < 0.02 * work[-1] and energies["fracture"][-1] > 60 * 2


def test_a_straight_crack_holds_its_toughness():
    plate = fracture.plate(Case(cracks=[[(0, 1.5), (2, 1.5)]]))
    assert plate.energies()["fracture"] == pytest.approx(60 * 2, rel=0.02)


def test_elastic_field_against_dolfinx():
    _, ours, theirs = CASES["elastic_field"]()
    assert np.linalg.norm(ours - theirs) < 0.003 * np.linalg.norm(theirs)


def test_miehes_curve_before_the_peak(outside_data):
    """The peak itself needs a finer grid, and is in the benchmark."""
    (pulls, forces), published = CASES["notched_tension"](134, 1e-5), np.loadtxt(outside_data / "miehe" / "tension.txt")
    assert np.interp(published[4:13, 0], pulls, forces) == pytest.approx(published[4:13, 1], abs=0.01)
    assert forces[-1] < 0.05


def test_a_fast_crack_branches_below_the_rayleigh_speed():
    run, speeds, rayleigh = CASES["branching"](400)
    rows = np.flatnonzero(run.fine_onset[:, 370] <= 80)
    assert 0.3 < speeds.max() / rayleigh < 0.6 and rows.min() < 60 < 100 < rows.max() and 80 not in rows


@pytest.mark.parametrize("split", ["volumetric", "spectral"])
def test_a_crack_closes_and_does_not_grow_under_compression(split):
    settings = {"cells": 32, "material": Material(nu=0, split=split), "loading": Loading(velocity=-0.01)}
    cracked, whole = (fracture.simulate(Case(cracks=c, **settings)) for c in ([[(0.5, 1.5), (1.5, 1.5)]], ()))
    assert cracked.stress[-1, 1].mean() == pytest.approx(
        whole.stress[-1, 1].mean(), rel=0.3 if split == "volumetric" else 0.01
    )
    assert cracked.quantities.failure_time is None and np.array_equal(cracked.damage[0], cracked.damage[-1])


def test_default_runs_start_with_twenty_cracks_and_end_with_one_across():
    for seed in range(3):
        run = fracture.simulate(seed=seed)
        assert run.damage.shape == (260, 48, 32) and run.stress.shape == (260, 3, 48, 32)
        assert fracture.crack_lengths(run.initial_cracks, 2 / 128) == pytest.approx([0.215] * 20, abs=0.02)
        assert 2e-3 < run.quantities.failure_time < 6e-3 and (run.max_stress >= run.stress[:, 1].max((1, 2))).all()


def test_a_mesh_gives_the_outline_and_its_slit(tmp_path):
    holed = Geometry.of(Case(mesh=str(MESHES / "plate-with-hole.msh"), loading=Loading(duration=1e-4)))
    assert holed.case.size == pytest.approx((0.1, 0.08)) and 0.9 < holed.solid.mean() < 0.99

    points = [[0, 0], [1, 0], [1, 0.5], [0.5, 0.5], [0, 0.5], [0, 0.5], [1, 1], [0, 1]]
    triangles = [[0, 1, 2], [0, 2, 3], [0, 3, 4], [5, 3, 7], [3, 2, 6], [3, 6, 7]]
    meshio.write_points_cells(tmp_path / "slit.vtu", np.pad(points, ((0, 0), (0, 1))) + 3, [("triangle", triangles)])
    (tmp_path / "case.toml").write_text('mesh = "slit.vtu"\ncells = 32\n')
    listed = Case(size=(1, 1), cells=32, cracks=(), notches=[[(0, 0.5), (0.5, 0.5)]])
    run = fracture.simulate(tmp_path / "case.toml")
    assert np.array_equal(run.stress, fracture.simulate(listed).stress) and run.quantities.failure_time


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[material]\nlength = 0.02", "cannot resolve a length scale of 0.02 m.*use 200 cells"),
        ("[material]\nnu = 0.5", "material: nu: Input should be less than 0.5"),
        ("[loading]\nspeed = 1", "loading: speed: unknown key"),
        ("[loading]\nduration = 7000", "are all units SI"),
        ("cells = 100000", "the limit is"),
        ("cracks = [[[0, 1], [5, 1]]]", "leaves the plate"),
        ("[cracks]\ncount = 900", "do not fit"),
        ("[cracks]\nnumber = 9", "cracks: number: unknown key"),
    ],
)
def test_impossible_cases_are_refused(text, message, tmp_path):
    (tmp_path / "case.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        fracture.simulate(tmp_path / "case.toml")
