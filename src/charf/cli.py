"""The command line. Only the chosen subcommand is imported."""

import argparse
import ctypes
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

from charf import __version__
from charf.errors import CharfError
from charf.progress import messages_shown

COMMANDS = {
    "impute": "fill the missing genotypes of a cohort",
    "table": "fill the missing cells of a CSV table",
    "simulate": "write a simulated cohort to try things on",
    "convert": "stage 1 of impute: read genotype files into a store",
    "fit": "stage 2: learn what a method needs from the whole cohort",
    "predict": "stage 3: impute all blocks of a store, or a part of them",
    "export": "stage 4: write the input with its calls filled",
    "evaluate": "score methods on hidden known calls",
    "tune": "search ChARF's window size and stacked windows",
    "quality": "write tables of quality by site and by sample",
    "denoise": "list observed calls that are very improbable",
    "dosage": "write a dosage matrix for rrBLUP or GWASpoly",
    "report": "write the HTML report",
}

# These libraries start a thread per core as they load. Cores are shared out by `charf.cores` instead.
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main() -> None:
    """The `charf` program: `run`, in a process set up for it."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    signal.signal(signal.SIGTERM, _terminate)
    _keep_freed_memory()
    gc.set_threshold(100_000)  # the libraries' imports would start a full collection again and again
    status = run(sys.argv[1:])
    gc.freeze()  # spares the last one
    sys.exit(status)


def run(words: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    arguments = _parser(words).parse_args(words)
    try:
        with messages_shown(not arguments.quiet):
            arguments.run(arguments)
    except CharfError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error))
    except MemoryError:
        return _fail("out of memory. Give the job more, or use fewer --threads.")
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    return 0


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="charf", description="Fill missing genotypes without a reference panel.")
    parser.add_argument("--version", action="version", version=f"charf {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if name in words[:1]:
            module = importlib.import_module(f"charf.commands.{name}")
            module.add_arguments(command)
            command.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
            command.add_argument("--version", action="version", version=f"charf {__version__}")
            command.set_defaults(run=module.run)
    return parser


def _keep_freed_memory() -> None:
    """glibc returns each large array to the system and faults the next one in, under a lock that all threads share."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt(trim_threshold, 64 << 20)
        mallopt(mmap_threshold, 32 << 20)


def _fail(message: str, status: int = 1) -> int:
    print(f"charf: error: {message}", file=sys.stderr)
    return status


def _terminate(number: int, frame: FrameType | None) -> None:
    """Unwind as on Ctrl-C, so that drafts and locks are removed when a scheduler ends the job."""
    raise SystemExit(128 + number)
