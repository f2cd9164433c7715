"""Every command and public function, on a small input and on one ten times the usual size, with peak memory.

python benchmarks/everything.py [PART OF A NAME...]

Each size runs in a process of its own. A command's time includes its start; a function's does not.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import COMMANDS, FUNCTIONS, prepare_commands


def measured(command, folder):
    """Seconds, peak megabytes and the output."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, _ = time.perf_counter() - started, output.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{output.read()}")
        return seconds, usage.ru_maxrss / 1e3, output.read()


def time_functions(name, size):
    """In the child. A first pass at the small size loads and compiles."""
    workload, _, (small, _) = FUNCTIONS[name]
    for count in (small, size):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            seconds = {}
            for label, call in workload(count).items():
                started = time.perf_counter()
                call()
                seconds[label] = time.perf_counter() - started
    print(json.dumps(seconds))


def row(name, unit, sizes, seconds, megabytes):
    growth = seconds[1] / seconds[0] / (sizes[1] / sizes[0])
    cells = [f"{sizes[0]:,} / {sizes[1]:,} {unit}", "{:.3g} / {:.3g}".format(*seconds), f"{growth:.2g}"]
    print(f"| `{name}` | {' | '.join(cells)} | {megabytes[0]:.0f} / {megabytes[1]:.0f} |", flush=True)


def main(words, folders):
    def chosen(name):
        return not words or any(word in name for word in words)

    print(f"fem-ml --help: {min(measured(['fem-ml', '--help'], '.')[0] for _ in range(5)):.2f} s\n")
    print("| call | small / large | seconds | growth / input's | peak MB |\n|---|---|---|---|---|")
    for name, (_, unit, sizes) in FUNCTIONS.items():
        if chosen(name):
            runs = [measured([sys.executable, __file__, "--child", name, str(size)], folders[0]) for size in sizes]
            small, large = (json.loads(run[2].splitlines()[-1]) for run in runs)
            for label in small:
                row(label, unit, sizes, (small[label], large[label]), [run[1] for run in runs])
    for group, (unit, sizes, commands) in COMMANDS.items():
        for folder, size in zip(folders, sizes, strict=True) if chosen(group) else ():
            prepare_commands(group, folder, size)
        for command in commands if chosen(group) else ():
            lines = [["fem-ml", *command.format(size).split()] for size in sizes]
            seconds, megabytes, _ = zip(*map(measured, lines, folders), strict=True)
            row("fem-ml " + " ".join(command.split()[: 1 + (group != "discover")]), unit, sizes, seconds, megabytes)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        time_functions(sys.argv[2], int(sys.argv[3]))
    else:
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            main(sys.argv[1:], [Path(small), Path(large)])
