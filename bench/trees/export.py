"""Trains models on seeded data, and exports them: export.py PACKAGES FOLDER."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FEATURES, TRAINING_ROWS, TEST_ROWS = 28, 5000, 1000


def models() -> Iterator[tuple[str, Any, Any]]:
    """Each one's name, its ONNX model and its test rows. All have their library's default size."""
    import lightgbm
    import numpy as np
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from skl2onnx import to_onnx
    from skl2onnx.common import data_types
    from sklearn import datasets, ensemble, linear_model, pipeline, preprocessing, svm

    count = TRAINING_ROWS + TEST_ROWS
    x, classes = datasets.make_classification(
        count, FEATURES, n_informative=12, n_classes=3, random_state=0
    )
    x = x.astype(np.float32)
    values = np.sin(x[:, 0]) * x[:, 1] + np.abs(x[:, 2:6]).sum(1) + classes
    names = np.array(["low", "middle", "high"])[classes]
    holed = np.where(np.random.default_rng(0).random(x.shape) < 0.02, np.float32("nan"), x)

    def fit(model: Any, rows: Any, targets: Any, count: int = TRAINING_ROWS) -> Any:
        return model.fit(rows[:count], targets[:count])

    scaled = [preprocessing.StandardScaler(), linear_model.LogisticRegression()]
    for name, model in {
        "forest-classifier": fit(ensemble.RandomForestClassifier(random_state=0), x, names),
        "forest-regressor": fit(
            ensemble.RandomForestRegressor(max_features="sqrt", random_state=0), x, values
        ),
        "boosted-classes": fit(ensemble.GradientBoostingClassifier(), x, classes == 1, 500),
        "isolation-forest": fit(ensemble.IsolationForest(n_estimators=5), x, classes, 500),
        "logistic-pipeline": fit(pipeline.make_pipeline(*scaled), x, names),
        "svm-classifier": fit(svm.SVC(probability=True, random_state=0), x, classes, 500),
    }.items():
        inputs = [("x", data_types.FloatTensorType([None, FEATURES]))]
        opsets = {"": 17, "ai.onnx.ml": 3}
        yield name, to_onnx(model, initial_types=inputs, target_opset=opsets), x[TRAINING_ROWS:]

    for name, model, targets in [
        ("lightgbm-classifier", lightgbm.LGBMClassifier(verbose=-1), classes),
        ("lightgbm-regressor", lightgbm.LGBMRegressor(verbose=-1), values),
        ("xgboost-classifier", xgboost.XGBClassifier(), classes == 1),
        ("xgboost-regressor", xgboost.XGBRegressor(), values),
    ]:
        convert = getattr(onnxmltools, f"convert_{name.partition('-')[0]}")
        inputs = [("x", FloatTensorType([None, FEATURES]))]
        yield name, convert(fit(model, holed, targets), initial_types=inputs), holed[TRAINING_ROWS:]


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    import numpy as np

    folder = Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    for name, model, rows in models():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
        np.save(folder / f"{name}.npy", rows)


if __name__ == "__main__":
    main()
