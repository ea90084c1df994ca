"""Models as scikit-learn, LightGBM and XGBoost export them."""

import sys
from pathlib import Path

import numpy as np
from tinsmith._arrays import Array

from bench import cache
from bench.generation.files import made

#: These are timed.
ENSEMBLES = [
    "forest-classifier",
    "forest-regressor",
    "lightgbm-classifier",
    "lightgbm-regressor",
    "xgboost-classifier",
    "xgboost-regressor",
]
NAMES = [*ENSEMBLES, "boosted-classes", "isolation-forest", "logistic-pipeline", "svm-classifier"]
EXPORTERS = ("scikit-learn", "skl2onnx", "lightgbm", "xgboost-cpu", "onnxmltools", "onnx==1.22.0")


def _folder() -> Path:
    install = [sys.executable, "-m", "pip", "install", *EXPORTERS, "--target"]
    packages = made(
        "tree-exporters", lambda x: cache.run("installing the exporters", [*install, x])
    )
    script: list[str | Path] = [
        sys.executable,
        "-P",
        Path(__file__).with_name("export.py"),
        packages,
    ]
    return made("trees", lambda x: cache.run("training the models", [*script, x]))


def exported(name: str) -> Path:
    return _folder() / f"{name}.onnx"


def features(name: str, count: int) -> Array:
    """Rows that were not trained on. The boosters' have missing values."""
    rows: Array = np.load(_folder() / f"{name}.npy")
    return rows[:count]
