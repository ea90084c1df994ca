"""The `tinsmith` command."""
