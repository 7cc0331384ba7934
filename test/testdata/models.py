"""Other libraries' side of the tests of models. Each job writes NAME.json: its
own runtime's probabilities for the dataset's windows, row after row.

models.py check DATASET MODEL...    check Weir's models and run them on ONNX Runtime
models.py export DATASET COLUMNS    train and export models to NAME.onnx
"""

import json
import sys
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def save(name: str, values: Any) -> None:
    Path(f"{name}.json").write_text(json.dumps(values.ravel().tolist()))


def check(frame: pandas.DataFrame, paths: list[str]) -> None:
    for path in paths:
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        card = json.loads({p.key: p.value for p in model.metadata_props}["weir.card"])
        rows = frame[[c["name"] for c in card["columns"]]].to_numpy(np.float32)
        session = onnxruntime.InferenceSession(path)
        (scores,) = session.run([card["output"]], {session.get_inputs()[0].name: rows})
        save(path, scores)


def export(frame: pandas.DataFrame, columns: list[str]) -> None:
    rows = frame[columns].to_numpy(np.float32)
    attacks = ~frame["label"].isin(["benign", "flash_crowd"]).to_numpy()
    # Wrong labels make trees deep and keep probabilities away from 0 and 1.
    attacks ^= np.random.default_rng(1).random(len(rows)) < 0.15
    heavy = attacks & (rows[:, 0] > np.median(rows[:, 0]))
    inputs = [("rows", FloatTensorType([None, len(columns)]))]
    for classes, labels in (2, attacks * 1), (3, attacks * 1 + heavy):
        lgb = lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1)
        xgb = xgboost.XGBClassifier(n_estimators=30, n_jobs=1)
        fitted: dict[str, Any] = {
            "lightgbm": lgb,
            "lightgbm-tensor": lgb,
            "xgboost": xgb,
            "forest": ensemble.RandomForestClassifier(10, random_state=1),
            "boosting": ensemble.GradientBoostingClassifier(
                n_estimators=10, random_state=1
            ),
            "linear": make_pipeline(StandardScaler(), LogisticRegression()),
        }
        for name, model in fitted.items():
            model.fit(rows, labels)
            if model is lgb:
                graph = onnxmltools.convert_lightgbm(
                    model, initial_types=inputs, zipmap=name == "lightgbm"
                )
            elif model is xgb:
                graph = onnxmltools.convert_xgboost(model, initial_types=inputs)
            else:
                graph = skl2onnx.to_onnx(model, rows[:1])
            onnx.save(graph, f"{name}{classes}.onnx")
            save(f"{name}{classes}", model.predict_proba(rows))


def main() -> None:
    job, dataset, *rest = sys.argv[1:]
    onnxruntime.disable_telemetry_events()
    frame = pandas.read_parquet(f"{dataset}/windows")
    {"check": check, "export": export}[job](frame, rest)


if __name__ == "__main__":
    main()
