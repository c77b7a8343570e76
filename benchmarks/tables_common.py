"""What the table benchmarks share: arguments, a cache of finished runs, timing and Markdown."""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from charf.tables import make_imputer


def parser(description: str | None, folder: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if folder:
        parser.add_argument("folder", type=Path, help="the UCI tables as CSV, with the class last")
    parser.add_argument("--cache", type=Path, help="keep finished runs in this file, and resume from it")
    return parser


def warm_up() -> None:
    """Load the kernels and libraries outside the timings, and keep to one thread."""
    for method in ("forest-ridge", "missboopf"):
        make_imputer(method).fill(np.array([[1, 2], [2, np.nan], [3, 5], [4, 7]]))
    threadpool_limits(1)


def read_table(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return function(), time.process_time() - start


class Cache:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.results = dict(map(json.loads, lines))

    def get(self, key: Iterable[Any], measure: Callable[[], Any]) -> Any:
        name = " ".join(map(str, key))
        if name not in self.results:
            self.results[name] = measure()
            if self.path:
                with self.path.open("a") as file:
                    print(json.dumps([name, self.results[name]]), file=file)
        return self.results[name]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
