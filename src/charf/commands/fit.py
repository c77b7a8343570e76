import argparse
import json
from pathlib import Path

from charf.commands.paths import add_store
from charf.cores import use_cores
from charf.settings import Cores, Imputation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store(parser)
    parser.add_argument("-o", "--output", metavar="RUN", type=Path, required=True, help="the run's folder")
    parser.add_argument("--tuned", metavar="FILE", type=Path, help="take Δ and ν from this result of `charf tune`")
    Imputation.add_flags(parser)
    Cores.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    settings, cores = Imputation.from_flags(arguments), Cores.from_flags(arguments)
    if arguments.tuned:
        tuned = json.loads(arguments.tuned.read_text())
        pair = {name: tuned[name] for name in ("window_size", "stacked_windows")}
        settings = Imputation.checked(Imputation.values(settings) | pair)
    from charf.engine.run import fit

    with use_cores(cores.threads):
        fit(arguments.store, arguments.output, settings.method_settings())
