"""The command line as a module, which is how torchrun starts it."""

from fem_ml.cli import main

main()
