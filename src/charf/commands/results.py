"""Arguments of the subcommands that write to a cohort's results folder."""

import argparse
from pathlib import Path


def add_cohort(parser: argparse.ArgumentParser) -> None:
    forms = "a store made by `charf convert`, or the genotype files that `charf impute` takes"
    parser.add_argument("sources", metavar="IN", type=Path, nargs="+", help=forms)


def add_results_folder(parser: argparse.ArgumentParser, contents: str) -> None:
    parser.add_argument("-o", "--output", metavar="FOLDER", type=Path, required=True, help=f"where to write {contents}")
