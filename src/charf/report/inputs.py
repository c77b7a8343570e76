"""The result files of the stages that have run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from charf import results
from charf.errors import CharfError
from charf.io.result_tables import read_facts, read_table
from charf.progress import log

SITE_COLUMNS = ("contig", "missing_rate", "minor_frequency", "r2", "filled_calls", "promised_error")
SEARCHED_UNDER = ("seed", "window_step", "chains", "trees")


class ReportInputs:
    """`inputs[name]` is a table named in `charf.results`, and `facts[stage]` what a stage said of itself."""

    def __init__(self, folder: Path, stages: Sequence[str] = ()) -> None:
        stages = stages or [stage for stage, files in results.STAGES.items() if (folder / files[-1]).exists()]
        if not stages:
            raise CharfError(f"{folder} holds no results. Write some there with `charf evaluate` or `charf quality`.")
        self.facts: dict[str, dict[str, Any]] = {}
        self._tables: dict[str, pd.DataFrame] = {}
        for stage in stages:
            *tables, facts = results.STAGES[stage]
            self.facts[stage] = read_facts(folder / facts)
            if self.facts[stage]["fingerprint"] != self.facts[stages[0]]["fingerprint"]:
                raise CharfError(
                    f"{folder}: `charf {stages[0]}` and `charf {stage}` ran on different data. Run the older again."
                )
            for name in tables:
                if name in results.SINCE_0_2 and not (folder / name).exists():
                    continue
                try:
                    self._tables[name] = read_table(folder / name, SITE_COLUMNS if name == results.SITES else None)
                except (ValueError, EOFError):
                    raise CharfError(f"{folder / name} is damaged. Run `charf {stage}` again.") from None
        if {"evaluate", "quality"} <= self.facts.keys():
            scored, used = (self.facts[stage]["settings"]["method"] for stage in ("evaluate", "quality"))
            if scored != used:
                raise CharfError(
                    f"{folder}: the calls were filled by {used}, but the error was stated for {scored}. "
                    "Run `charf evaluate --run RUN` and `charf quality` on the same run."
                )
            if setting := _differing(self.facts["evaluate"].get("run_settings", {}), self.facts["quality"]["settings"]):
                raise CharfError(
                    f"{folder}: `charf evaluate` and `charf quality` describe runs that differ in {setting}. "
                    "Run the older again."
                )
        tuned = self.facts.get("tune", {}).get("settings", {})
        searched = {name: value for name, value in tuned.items() if name in SEARCHED_UNDER}
        if setting := _differing(searched, self.facts.get("quality", {}).get("settings", self.settings)):
            log.warning("%s is left out, as it was searched with another %s.", folder / results.GRID, setting)
            del self.facts["tune"], self._tables[results.GRID]

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._tables[name]

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    @property
    def scored(self) -> bool:
        return results.BENCHMARK in self and bool(self[results.BENCHMARK]["hidden_calls"].iloc[0])

    @property
    def has_output_error(self) -> bool:
        """Whether the evaluation judged a cohort with reads."""
        return self.scored and "output_error" in self[results.BENCHMARK]

    @property
    def panel(self) -> dict[str, Any]:
        """What the stages say of the run's panel, if it has one."""
        return self.facts.get("quality", {}).get("panel", {}) | self.facts.get("evaluate", {}).get("panel", {})

    @property
    def kinds(self) -> dict[Any, dict[Any, Any]]:
        """The rows of an evaluation with a panel, by their kind."""
        return self[results.BY_KIND].set_index("kind").to_dict("index") if results.BY_KIND in self else {}

    @property
    def has_reads(self) -> bool:
        return results.SAMPLES in self and "depth" in self[results.SAMPLES]

    @property
    def settings(self) -> dict[str, Any]:
        return self.facts.get("quality", {}).get("settings", {}) | self.facts.get("evaluate", {}).get("settings", {})


def _differing(settings: dict[str, Any], others: dict[str, Any]) -> str | None:
    return next((name for name, value in settings.items() if others.get(name, value) != value), None)
