"""Every demo, and every Python snippet of the README and the manual, runs and gives the right answer."""

import re
import runpy
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import ufl
from programs import ROOT, run
from twins import assert_same, boundary, displacement, hold, native, neo_hookean, unit_mesh

import fem_ml


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def demo(name):
    return runpy.run_path(ROOT / "demos" / f"{name}.py")


def run_snippets(page, names):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert snippets
    for snippet in snippets:
        exec(snippet, names)


def test_twisted_beam_on_two_ranks():
    result = run(sys.executable, ROOT / "demos" / "twisted_beam.py", ranks=2)
    # Saint-Venant: a square's torsion constant is 0.1406 of its side to the fourth.
    assert float(result.stdout.split()[-1]) == pytest.approx(0.1406 * np.pi**2 / 10, rel=0.15), result.stderr


def test_two_materials():
    # The rubber stretches by 15%. Without fibres, uniaxial stress and pure shear bound its force.
    assert (
        1.15 - 1.15**-2 + 12 * 1.15 * 0.2**2 < demo("two_materials")["force"] < 1.15 - 1.15**-3 + 12 * 1.15 * 0.3225**2
    )


def test_plasticity():
    curve = demo("plasticity")["curve"]
    compliance = 100**3 / (3 * 210e3 * 10**3 / 12)
    assert curve[0][1] == pytest.approx(13 * compliance, rel=0.01)
    assert curve[-2][1] - curve[-1][1] == pytest.approx(65 * compliance, rel=0.01) and curve[-1][1] > 0.2


def test_calibration():
    law = demo("calibration")["law"]
    assert [law.mu.item(), law.lam.item()] == pytest.approx([1.3, 4.0], rel=1e-4)


def test_generate_samples():
    names = demo("generate_samples")
    with h5py.File(names["batch"].path) as file:
        peaks = names["V"].tabulate_dof_coordinates()[file["deflection"][:].argmax(1), :2]
        assert len(peaks) == 200 and abs(peaks - file["centre"]).max() < 0.1


def test_screen_cracks():
    lives, simulated = demo("screen_cracks")["screen"](300, 4)
    assert np.mean(simulated) < np.quantile(lives, 0.25)


def test_cracked_continuum():
    """At first the wall is as stiff as the simulator's plates, which resolve their cracks."""
    stiffness, slow = demo("cracked_continuum")["stiffness"], {"velocity": 0.01, "damping": 3000}
    plate = fem_ml.fracture.plate(fem_ml.fracture.Case(loading=slow, frames=8))
    forces = [plate.force for _ in plate.frames()]
    assert stiffness[0] == pytest.approx((forces[-1] - forces[-3]) / 2 / (0.01 * 2e-3 / 3), rel=0.08)
    assert (np.diff(stiffness) < 1).all() and stiffness[-1] < 0.8 * stiffness[0]


@pytest.mark.parametrize(
    "page", ["docs/laws.md", "docs/bridge.md", "docs/pgnniv.md", "docs/batches.md", "docs/fracture.md"]
)
def test_snippets(page):
    """A page's snippets run in order, as one script."""
    run_snippets(page, {"__name__": "page"})


def test_dic_to_fenics_and_its_guide(monkeypatch):
    """Both discover the same specimen, so the guide takes the demo's result."""
    names = runpy.run_path(ROOT / "demos" / "dic_to_fenics.py", run_name="__main__")
    assert names["force"] == pytest.approx(names["true_force"], rel=0.005)
    formula = names["found"].formula
    assert formula.terms == ["I1b - 3", "I2b - 3", "(I1b - 3)**2"] and names["found"].stress_unit == "MPa"
    assert formula.coefficients.tolist() == pytest.approx([0.3, 0.05, 0.02], abs=0.005)
    monkeypatch.setattr(fem_ml, "discover", lambda path, folder: Path(path).exists() and names["found"])
    run_snippets("docs/discover.md", guide := {})
    assert (guide["low"] <= guide["high"]).all() and guide["low"][0, 0] > 0


def test_the_documented_case_is_the_default(tmp_path):
    (tmp_path / "case.toml").write_text(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/fracture.md").read_text(), re.DOTALL)[1]
    )
    default = fem_ml.fracture.Case()
    assert fem_ml.fracture.Case.read("case.toml") == default.changed(material={"length": default.length})


def test_the_readmes_two_lines():
    mesh = unit_mesh("triangle")
    u, v = displacement(mesh)
    t, side, bcs = ufl.as_vector([0.1, 0.05]), boundary(mesh, 0, 1.0), [hold(u.function_space, 0, 0.0)]
    script = {"u": u, "v": v, "t": t, "dx": ufl.dx, "ds": lambda tag: side, "bcs": bcs}
    run_snippets("README.md", script | {"ufl": ufl, "fem_ml": fem_ml, "law": fem_ml.laws.NeoHookean(1.0, 4.0)})
    solved, u.x.array[:] = u.x.array.copy(), 0
    residual = ufl.inner(neo_hookean(ufl.grad(u)), ufl.grad(v)) * ufl.dx - ufl.dot(t, v) * side
    assert_same(native(residual, u, bcs).solve(), solved)
