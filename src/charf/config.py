"""The workflow's config, checked once into a typed object."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from charf.errors import CharfError
from charf.methods import MethodSettings
from charf.settings.fields import CountOrAuto, CountOrZero, KeyPath, as_path, expanded, listed, must_be, one_of
from charf.settings.stages import (
    DOSAGE_FORMATS,
    Cluster,
    Comparison,
    Conversion,
    Evaluation,
    Imputation,
    Method,
    Output,
    Phasing,
    SiteFilter,
)

DEMO = "resources/demo.vcf.gz"  # the workflow simulates this file when a cohort names it


def _cohort_name(value: Any) -> str:
    if not re.fullmatch(r"\w([\w .+-]*\w)?", str(value)):
        raise ValueError("cannot name a folder: use letters, digits, spaces and . + - _")
    return str(value)


def _path(value: Any) -> Path:
    path = as_path(value)
    if re.search("[{}]", str(value)):
        raise ValueError(f"cannot hold braces, which Snakemake reads as wildcards: {value}")
    return _no_flag(path)


def _no_flag(path: Path) -> Path:
    """Any command would take a leading dash for a flag's."""
    return path.absolute() if str(path).startswith("-") else path


def _files(value: Any) -> list[Path]:
    given = value if isinstance(value, list) else [value]
    return [_no_flag(file) for path in map(_path, given) for file in expanded(path)]


def _some(values: Any) -> Any:
    if not values:
        raise ValueError("cannot be empty")
    return values


some = AfterValidator(_some)
section = BeforeValidator(lambda value: {} if value is None else value)  # all of its keys may be commented out
CohortName = Annotated[str, BeforeValidator(_cohort_name)]
Files = Annotated[tuple[Path, ...], BeforeValidator(_files), some]


class Config(Conversion, Method, Phasing, Comparison, Output, Cluster):
    cohorts: Annotated[dict[CohortName, Files], section, some]
    outdir: Annotated[Path, BeforeValidator(_path)] = Path("results")
    map: Annotated[Path, BeforeValidator(_path)] | None = None
    pedigree: Annotated[Path, BeforeValidator(_path)] | None = None
    panel: Annotated[tuple[Path, ...], BeforeValidator(lambda value: [] if value is None else _files(value))] = ()
    window_size: Annotated[tuple[CountOrAuto, ...], listed, some] = (MethodSettings.window_size,)
    stacked_windows: Annotated[tuple[CountOrZero, ...], listed, some] = (MethodSettings.stacked_windows,)
    evaluation: Annotated[Evaluation, section] = Evaluation.checked({})
    filter: Annotated[SiteFilter, section] = SiteFilter.checked({})
    dosage_matrix: Annotated[tuple[Annotated[str, one_of(*DOSAGE_FORMATS)], ...], listed] = ()
    denoise: Annotated[str, one_of("none", "list", "correct")] = "none"
    job_cpu_minutes: Annotated[float, Field(gt=0), must_be("a number above 0")] = 240

    @property
    def has_grid(self) -> bool:
        return len(self.window_size) * len(self.stacked_windows) > 1

    @property
    def imputation(self) -> Imputation:
        """With the first Δ and ν, where there are several."""
        first = {"window_size": self.window_size[0], "stacked_windows": self.stacked_windows[0]}
        return Imputation.checked(Method.values(self) | first)


def read_config(merged: Mapping[str, Any], overrides: Mapping[str, Any], files: Sequence[Path | str]) -> Config:
    """Check what Snakemake has merged. `overrides` is what its command line gave, and `files` says where keys stand.

    Snakemake merges mappings, but cohorts that are named on its command line replace those of the default file.
    """
    lines = {path: f"{file}, line {line}: " for file in files for path, line in key_lines(Path(file)).items()}
    values = {**merged, **({"cohorts": overrides["cohorts"]} if "cohorts" in overrides else {})}
    return Config.checked(values, lambda path: f"{lines.get(path, 'config: ')}{'.'.join(path)}")


def key_lines(file: Path) -> dict[KeyPath, int]:
    """Every key of a file and its line. YAML would pass over a repeated key, and read the name 2024_01 as 202401."""

    def walk(node: Any, parents: KeyPath) -> Iterator[tuple[KeyPath, int]]:
        seen = set()
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            line = key.start_mark.line + 1
            if key.value in seen:
                raise CharfError(f"{file}, line {line}: {key.value} is set twice. Keep one.")
            if parents == ("cohorts",) and str(yaml.safe_load(yaml.serialize(key))) != key.value:
                raise CharfError(f"{file}, line {line}: put the name {key.value} in quotes, or YAML changes it.")
            seen.add(key.value)
            yield (*parents, key.value), line
            yield from walk(value, (*parents, key.value))

    try:
        return {} if file.suffix == ".json" else dict(walk(yaml.compose(file.read_bytes(), yaml.SafeLoader), ()))
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        raise CharfError(f"{file}, line {mark.line + 1 if mark else 1}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise CharfError(f"{file} is not UTF-8 text. Save it as that.") from error
