"""Reads a dataset with pyarrow, pandas and DuckDB, and writes it back as users do.

Usage: datasets.py PARQUET_DATASET CSV_DATASET OUT
"""

import json
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def check_view(dataset: Path, as_csv: Path, view: str) -> None:
    """All three readers see the manifest's rows, with the values of the CSV file."""
    about = json.loads((dataset / "manifest.json").read_text())["views"][view]
    table = pq.read_table(dataset / view, page_checksum_verification=True)
    table.validate(full=True)
    assert table.num_rows == about["rows"]
    assert table.column_names == [c["name"] for c in about["columns"]]
    ducks = duckdb.read_parquet(f"{dataset / view}/**/*.parquet").to_arrow_table()
    assert ducks.cast(table.schema).equals(table), "DuckDB and pyarrow differ"

    frame = pd.read_parquet(dataset / view)
    assert frame["label"].value_counts().to_dict() == about.get("classes", {})
    text = pd.read_csv(as_csv / view / f"{view}.csv", keep_default_na=False, float_precision="round_trip")
    assert list(text.columns) == list(frame.columns)
    for column in about["columns"]:
        got, want = frame[column["name"]], text[column["name"]]
        if column["type"] == "timestamp":
            assert str(table.schema.field(column["name"]).type) == "timestamp[us, tz=UTC]"
            want = pd.to_datetime(want, utc=True)
        elif column["type"] == "float32":
            want = want.astype(np.float32)
        elif column["type"] == "list<int32>":
            got, want = got.map(np.ndarray.tolist), want.map(json.loads)
        assert got.tolist() == want.tolist(), f"{view}: {column['name']} differs"


def write_back(dataset: Path, out: Path) -> None:
    """Each file in out/same holds the flows that are not benign."""
    (out / "same").mkdir(parents=True)
    frame = pd.read_parquet(dataset / "flows")
    frame = frame[frame["label"] != "benign"]
    frame.to_parquet(out / "same/plain.parquet", index=True)
    frame.to_parquet(out / "same/spark_times.parquet", use_deprecated_int96_timestamps=True, compression="gzip")
    frame.to_parquet(out / "same/small_pages.parquet", row_group_size=1500, data_page_size=500, data_page_version="2.0")
    wide = frame.astype({name: "float64" for name in frame.select_dtypes("float32")})
    wide = wide.astype({name: "Int64" for name in frame.select_dtypes("int32")})
    wide = wide.astype({"label": "category", "start_time": "datetime64[ns, UTC]", "attempted": "bool", "dst_port": "uint32"})
    wide["src_ip"] = wide["src_ip"].astype(pd.ArrowDtype(pa.large_string()))
    wide.to_parquet(out / "same/wide.parquet", compression="zstd")
    duckdb.sql(f"copy (from '{out}/same/plain.parquet') to '{out}/same/duckdb.parquet'")
    frame.assign(packet_rate=frame["packet_rate"].mask(np.arange(len(frame)) == 7)).to_parquet(out / "missing.parquet")


def main() -> None:
    dataset, as_csv, out = map(Path, sys.argv[1:])
    for view in ("flows", "windows"):
        check_view(dataset, as_csv, view)
    write_back(dataset, out)


if __name__ == "__main__":
    main()
