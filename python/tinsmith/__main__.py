"""`python -m tinsmith` is the `tinsmith` command."""

from tinsmith.cli.commands import main

main()
