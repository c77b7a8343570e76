"""What an export is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from charf.errors import CharfError


@dataclass(frozen=True)
class ExportSettings:
    gp: bool = True
    ds: bool = True
    r2: bool = True  # in INFO
    min_probability: float = 0.0  # less certain calls stay missing
    min_maf: float = 0.0  # these three drop sites
    max_missing: float = 1.0  # the share of calls, before filling
    min_r2: float = 0.0
    corrections: Path | None = None  # a FillStore whose entries replace observed calls
    provenance: Mapping[str, object] = field(default_factory=dict)  # the method and its settings, for the header

    def __post_init__(self) -> None:
        for name in ("min_probability", "min_maf", "max_missing", "min_r2"):
            if not 0 <= getattr(self, name) <= 1:
                raise CharfError(f"{name} must lie between 0 and 1, not {getattr(self, name)}")

    def switches(self) -> dict[str, object]:
        """The settings as the header records them."""
        switches = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.name != "provenance"}
        return switches | {"corrections": self.corrections is not None}
