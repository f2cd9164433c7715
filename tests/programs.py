"""Running things as users do."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def run(*command, ranks=1, cwd=None):
    launcher = [BIN / "mpiexec", "-n", ranks] if ranks > 1 else []
    return subprocess.run(list(map(str, [*launcher, *command])), cwd=cwd, capture_output=True, text=True, timeout=300)


def fem_ml_command(*arguments, ranks=1):
    return run(BIN / "fem-ml", *arguments, ranks=ranks)
