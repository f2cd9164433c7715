"""The bridge beside native UFL and dolfinx-external-operator, one thread for each process.

    python benchmarks/bridge.py [assembly] [solve] [ranks] [memory] [start]

Each measurement runs in a process of its own, which this script starts with --job.
"""

import json
import os
import resource
import subprocess
import sys
import time

SIZES = (1_000, 50_000, 1_000_000)
SOLIDS, SHEETS = ("Q1-hex", "P2-tet"), ("Q1-quad", "P2-tri")


def best_times(actions, budget=1.5):
    """The least time of each action. They take turns, so that a busy moment does not favour one."""
    from mpi4py import MPI

    comm, times = MPI.COMM_WORLD, {name: [] for name in actions}
    for _ in range(6):
        for name, action in actions.items():
            if sum(times[name]) < 4 * budget:
                spent = 0
                while spent < budget / 15:
                    comm.barrier()
                    started = time.perf_counter()
                    action()
                    times[name].append(comm.allreduce(time.perf_counter() - started, MPI.MAX))
                    spent += times[name][-1]
    return {name: min(values) for name, values in times.items()}


def assembly_job(element, size, *names):
    import dolfinx_external_operator  # noqa: F401  (UFL needs to know its node types before the first form)
    import routes

    block = routes.Block(element, int(size))
    block.deform()
    assemblers = {name: routes.named_assembler(block, name) for name in names}
    matrices = {name: assemble() for name, assemble in assemblers.items()} if block.unknowns < 1e5 else {}
    for name, matrix in matrices.items():
        twin = matrices.get("network" if "network" in name else "native", matrix)
        assert abs(matrix.norm() / twin.norm() - 1) < 1e-9, f"{name} assembles another matrix"
    return {"unknowns": block.unknowns, **best_times(assemblers)}


def solve_job(element, size, length, lam, route):
    import numpy as np
    import routes

    routes.LAM = float(lam)
    # Imports and compiled code are the subject of `start`.
    routes.named_assembler(routes.Block(element, 100), route)()
    block = routes.Block(element, int(size), int(length))
    # The native script's plain Newton needs a lighter load near incompressibility.
    block.weight.value *= 0.2 if routes.LAM > 100 else 1
    started = time.perf_counter()
    problem = routes.native(block) if route == "native" else routes.bridge(block, route)
    problem.solve()
    seconds = time.perf_counter() - started
    assert problem.solver.getConvergedReason() > 0
    return {
        "unknowns": block.unknowns,
        "seconds": seconds,
        "norm": np.linalg.norm(block.u.x.array),
        "megabytes": peak(),
    }


def memory_job(element, size, route):
    import routes

    routes.named_assembler(routes.Block(element, int(size)), route)()
    return peak()


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def job(*arguments, ranks=1):
    command = ["mpiexec", "-n", str(ranks), sys.executable, __file__, "--job", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1])


def table(*header):
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    return lambda *cells: print(f"| {' | '.join(cells)} |", flush=True)


def assembly():
    row = table(
        "element",
        "unknowns",
        "native, µs/unknown",
        "`NeoHookean` / native",
        "peer / `Hyperelastic`",
        "peer / `EnergyNetwork`",
    )
    for element in SOLIDS + SHEETS:
        for size in SIZES:
            groups = ("native", "neo-hookean"), ("function", "peer-function"), ("network", "peer-network")
            t = {}
            for names in groups if size > 1e5 else [sum(groups, ())]:
                t |= job("assembly", element, size, *names)
            ratios = (
                t["neo-hookean"] / t["native"],
                t["peer-function"] / t["function"],
                t["peer-network"] / t["network"],
            )
            row(
                element,
                f"{t['unknowns']:,}",
                f"{1e6 * t['native'] / t['unknowns']:.2f}",
                f"{ratios[0]:.2f}",
                *(f"{r:.1f}" for r in ratios[1:]),
            )


def solve():
    row = table(
        "element", "shape", "lam / mu", "unknowns", "native, s", "fem-ml, s", "speed-up", "peak memory / native"
    )
    cases = [(element, 50_000, length, 10) for element in SOLIDS for length in (1, 10)]
    for element, size, length, lam in [*cases, ("P2-tet", 50_000, 1, 1000), ("Q1-hex", 150_000, 1, 10)]:
        native, ours = (job("solve", element, size, length, lam, route) for route in ("native", "neo-hookean"))
        assert abs(ours["norm"] / native["norm"] - 1) < 1e-6
        times = f"{native['seconds']:.1f}", f"{ours['seconds']:.1f}", f"{native['seconds'] / ours['seconds']:.1f}"
        row(
            element,
            "cube" if length == 1 else "10:1 beam",
            str(lam),
            f"{ours['unknowns']:,}",
            *times,
            f"{ours['megabytes'] / native['megabytes']:.2f}",
        )


def ranks():
    names = "native", "neo-hookean", "network"
    row = table("element", "unknowns", "native", "`NeoHookean`", "`EnergyNetwork`")
    for element in SOLIDS:
        for size in (50_000, 400_000):
            one, two = (job("assembly", element, size, *names, ranks=n) for n in (1, 2))
            row(element, f"{one['unknowns']:,}", *(f"{one[name] / two[name]:.2f}" for name in names))


def memory():
    row = table("element", "unknowns, about", "native, MB", "fem-ml, MB", "ratio")
    for element in SOLIDS:
        for size in SIZES:
            native, ours = (job("memory", element, size, route) for route in ("native", "neo-hookean"))
            row(element, f"{size:,}", f"{native:.0f}", f"{ours:.0f}", f"{ours / native:.2f}")


def start():
    solve = "import routes; block = routes.Block('Q1-hex', 1000); routes.{}.solve()"
    scripts = ("pass", "import torch", solve.format("native(block)"), solve.format("bridge(block, 'neo-hookean')"))

    def seconds(script):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", script], check=True, cwd=os.path.dirname(os.path.abspath(__file__)))
        return time.perf_counter() - started

    bare, torch, native, ours = (min(seconds(script) for _ in range(4)) for script in scripts)
    row = table("native script, s", "import torch, s", "fem-ml script, s", "excess, s")
    row(*(f"{value:.2f}" for value in (native, torch - bare, ours, ours - native - torch + bare)))


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    if sys.argv[1:2] == ["--job"]:
        result = globals()[f"{sys.argv[2]}_job"](*sys.argv[3:])
        if os.environ.get("PMI_RANK", "0") == "0":
            print(json.dumps(result))
    else:
        for part in (assembly, solve, ranks, memory, start):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
