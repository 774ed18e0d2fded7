"""``python -m lab`` is the ``uda-lab`` command."""

from lab.cli import main

main()
