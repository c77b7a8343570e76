"""Time and memory of whole runs on simulated cohorts. Each part prints a table for docs/scale.md."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

CHARF = [sys.executable, "-m", "charf"]
METHODS = ["blend", "blend-fast", "charf", "knn", "ld-knn", "mode", "svd"]
TINY = (20, 300)

Shape = tuple[int, int]


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mb: int
    compiled: bool


def measure(command: list, **environment: str) -> Cost:
    """Of the process and its children; the peak is that of the largest."""
    with tempfile.TemporaryFile("w+") as log, tempfile.NamedTemporaryFile("r") as usage:
        timed = ["time", "-o", usage.name, "-f", "%U %S %e %M", *map(str, command)]
        status = subprocess.run(timed, stdout=log, stderr=log, env=os.environ | environment).returncode
        log.seek(0)
        messages = log.read()
        if status:
            sys.exit(f"{' '.join(timed[5:])} failed:\n{messages[-2000:]}")
        user, system, wall, peak_kb = map(float, usage.read().split())
    return Cost(user + system, wall, int(peak_kb) // 1024, "Compiling kernels" in messages)


class Bench:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.folder, self.repeats = folder.resolve(), repeats
        self.output = self.folder / "out.vcf.gz"

    def cohort(self, shape: Shape) -> Path:
        """One chromosome, which is the harder case for many cores."""
        path = self.folder / f"{shape[0]}x{shape[1]}.vcf.gz"
        if not path.exists():
            measure([*CHARF, "simulate", "-o", path, "--samples", shape[0], "--markers", shape[1], "--chromosomes", 1])
        return path

    def best(self, command: list) -> Cost:
        return min(measure(command) for _ in range(self.repeats))

    def impute(self, shape: Shape, method: str, threads: int) -> Cost:
        if method == "beagle":
            return self.best(["beagle", f"gt={self.cohort(shape)}", f"out={self.folder}/peer", f"nthreads={threads}"])
        return self.best(self.impute_command(shape, method, threads))

    def impute_command(self, shape: Shape, method: str, threads: int) -> list:
        return [*CHARF, "impute", self.cohort(shape), "-o", self.output, "--method", method, "--threads", threads]

    def start_up(self, method: str) -> Cost:
        """A tiny run, once its kernels are compiled."""
        self.impute(TINY, method, 1)
        return self.impute(TINY, method, 1)


def startup(bench: Bench, arguments: argparse.Namespace) -> Iterator[list]:
    """The wait for --help and for a tiny file, with and without compiled kernels."""
    yield ["Command", "Wall s", "CPU s"]
    commands = {"`charf --help`": [*CHARF, "--help"], "`charf impute --help`": [*CHARF, "impute", "--help"]}
    for name, command in commands.items():
        yield [name, *median_times(command)]
    for method in arguments.methods or ["blend"]:
        with tempfile.TemporaryDirectory() as cache:
            command = bench.impute_command(TINY, method, 1)
            first = measure(command, NUMBA_CACHE_DIR=cache)
            yield [f"`{method}`, {label(TINY)}, first run", first.wall, first.cpu]
            yield [f"`{method}`, {label(TINY)}", *median_times(command, NUMBA_CACHE_DIR=cache)]


def median_times(command: list, **environment: str) -> list[float]:
    costs = [measure(command, **environment) for _ in range(5)]
    return [statistics.median(cost.wall for cost in costs), statistics.median(cost.cpu for cost in costs)]


def growth(bench: Bench, arguments: argparse.Namespace) -> Iterator[list]:
    """CPU and memory on one core at ten times the markers and ten times the samples, start-up aside."""
    samples, markers = (arguments.shapes or [(500, 10_000)])[0]
    shapes = [(samples, markers), (samples, 10 * markers), (10 * samples, markers)]
    yield ["Method", f"CPU s, {label(shapes[0])}", "10 x markers", "10 x samples", "MB", "10 x markers", "10 x samples"]
    for method in arguments.methods or METHODS:
        idle = bench.start_up(method).cpu
        costs = [bench.impute(shape, method, 1) for shape in shapes]
        base, *larger = (cost.cpu - idle for cost in costs)
        yield [method, base, *(f"{cpu / base:.1f} x" for cpu in larger), *(cost.peak_mb for cost in costs)]


def cores(bench: Bench, arguments: argparse.Namespace) -> Iterator[list]:
    """Wall time on one core and on --threads, start-up aside."""
    yield ["Method", "Cohort", "Wall s, 1 core", f"{arguments.threads} cores", "Speed-up", "Cores busy"]
    for method in arguments.methods or ["blend"]:
        idle = bench.start_up(method).wall
        for shape in arguments.shapes or [(1000, 20_000), (20_000, 500)]:
            one, many = (bench.impute(shape, method, threads) for threads in (1, arguments.threads))
            gain = (one.wall - idle) / (many.wall - idle)
            yield [method, label(shape), one.wall, many.wall, gain, many.cpu / many.wall]


def large(bench: Bench, arguments: argparse.Namespace) -> Iterator[list]:
    """The largest cohorts end to end. Name beagle among --methods to run it beside."""
    yield ["Method", "Cohort", "Wall s", "CPU s", "CPU µs a call", "Peak MB"]
    for method in arguments.methods or ["blend-fast"]:
        bench.start_up(method)
        for shape in arguments.shapes or [(1000, 1_000_000), (50_000, 5000)]:
            cost = bench.impute(shape, method, arguments.threads)
            yield [method, label(shape), cost.wall, cost.cpu, 1e6 * cost.cpu / shape[0] / shape[1], cost.peak_mb]


def projection(bench: Bench, arguments: argparse.Namespace) -> Iterator[list]:
    """The serial share of a run, and its measured tasks replayed on 32 and 1,000 cores. Needs py-spy."""
    from replay import COLUMNS, project

    yield ["Method", "Cohort", *COLUMNS]
    for method in arguments.methods or ["blend"]:
        bench.start_up(method)
        for shape in arguments.shapes or [(1000, 200_000)]:
            yield [method, label(shape), *project(bench.cohort(TINY), bench.cohort(shape), bench.output, method)]


def label(shape: Shape) -> str:
    return f"{shape[0]:,} x {shape[1]:,}"


def parse_shape(text: str) -> Shape:
    samples, markers = text.split("x")
    return int(samples), int(markers)


def print_table(rows: Iterable[list]) -> None:
    for number, row in enumerate(rows):
        cells = [
            f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}" if isinstance(cell, float) else cell
            for cell in row
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        if not number:
            print("| --- " * len(row) + "|")


def main() -> None:
    parts = {part.__name__: part for part in (startup, growth, cores, large, projection)}
    epilog = "\n".join(f"{name:12}{part.__doc__}" for name, part in parts.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--methods", nargs="+", metavar="METHOD")
    parser.add_argument("--shapes", nargs="+", type=parse_shape, metavar="SAMPLESxMARKERS")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1, help="keep the run with the least CPU")
    parser.add_argument("--folder", type=Path, help="keep the simulated cohorts here, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.folder or Path(scratch), arguments.repeats)
        for name in arguments.parts:
            print_table(parts[name](bench, arguments))
            print()


if __name__ == "__main__":
    main()
