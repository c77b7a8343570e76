"""Positional arguments that several subcommands take."""

import argparse
from pathlib import Path


def add_sources(parser: argparse.ArgumentParser) -> None:
    formats = "VCF, BCF, HapMap or PLINK .bed; several files are joined into one cohort"
    parser.add_argument("sources", metavar="IN", type=Path, nargs="+", help=formats)


def add_output(parser: argparse.ArgumentParser) -> None:
    formats = "ends in .vcf.gz, .vcf, .bcf, .hmp.txt or .bed"
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help=formats)


def add_store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", type=Path, help="made by `charf convert`")


def add_store_and_run(parser: argparse.ArgumentParser) -> None:
    add_store(parser)
    parser.add_argument("run_folder", metavar="RUN", type=Path, help="made by `charf fit`")
