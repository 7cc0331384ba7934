"""Train LightGBM on a Weir dataset, and print its seconds and its AUC on another."""

import json
import sys
import time

import lightgbm
import numpy as np
import numpy.typing as npt
import pyarrow.compute
import pyarrow.parquet
from sklearn.metrics import roc_auc_score


def read(dataset: str) -> tuple[npt.NDArray[np.float32], npt.NDArray[np.bool_]]:
    table = pyarrow.parquet.read_table(f"{dataset}/windows")
    attacks = pyarrow.compute.not_equal(table["label"], "benign").to_numpy()
    columns = [c.to_numpy() for c in table.drop_columns("label").columns]
    return np.stack(columns).T, attacks


def main() -> None:
    training, test, settings = sys.argv[1:]
    rows, attacks = read(training)
    loaded = time.perf_counter()
    model = lightgbm.train(json.loads(settings), lightgbm.Dataset(rows, attacks))
    fitted = time.perf_counter()
    rows, attacks = read(test)
    auc = roc_auc_score(attacks, model.predict(rows))
    print(json.dumps({"fit": fitted - loaded, "auc": auc}))


if __name__ == "__main__":
    main()
