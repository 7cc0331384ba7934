"""Build a Weir dataset from an archive, with a Spark task for each partition.

    spark-submit build_dataset.py hdfs://namenode/weir/packets -o hdfs://namenode/weir/dataset [FLAG...]

Other flags go to `weir extract`, which does all the work. The job ships that
program and the label files to the executors. See docs/spark.md.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys

from pyspark import SparkContext, SparkFiles


def location(text: str) -> str:
    """Executors start in folders of their own."""
    return text if "://" in text else os.path.abspath(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False)
    parser.add_argument("archive", type=location)
    parser.add_argument("-o", "--output", type=location, required=True)
    parser.add_argument("--weir", default=shutil.which("weir"), help="the program (default: the one on PATH)")
    parser.add_argument("--labels", action="append", default=[], help="a file of labels; may be repeated")
    args, flags = parser.parse_known_args()
    if not args.weir:
        parser.error("weir is not on PATH: name it with --weir")
    shipped = [args.weir, *args.labels]
    weir, *labels = names = [os.path.basename(path) for path in shipped]
    if len(set(names)) < len(names):
        parser.error("Spark ships files by their names, so these must differ: " + ", ".join(shipped))
    inputs = ["extract", args.archive, "-o", args.output, "--json", *flags]

    def run(stage: object) -> str:
        command = [SparkFiles.get(weir), *inputs, f"--stage={stage}", *(f"--labels={SparkFiles.get(name)}" for name in labels)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip() or f"weir ended with status {done.returncode}")
        return done.stdout

    with SparkContext(appName="weir dataset") as spark:
        for path in shipped:
            spark.addFile(os.path.abspath(path))
        try:
            shares = json.loads(run("plan"))["shares"]
        except RuntimeError as error:
            sys.exit(str(error))
        spark.parallelize(range(shares), shares).map(run).count()
        print(spark.parallelize(["judge"], 1).map(run).collect()[0], end="")


if __name__ == "__main__":
    main()
