# mypy: ignore-errors
import tinsmith.lit

tinsmith.lit.configure(config, plugins=["passes.py"])  # noqa: F821
