"""The one table that every measure adds its row to."""

from dataclasses import dataclass, field

OURS = ["aasm-ns", "aasm-native"]
COLUMNS = [*OURS, "bubblewrap", "Sandlock", "nono", "srt", "runc"]


@dataclass
class Row:
    title: str
    unit: str
    reference: str  # what the cells are a ratio to. With none, they are in `unit`
    values: dict[str, float]
    target: float | None = None  # for the first of our columns
    more_is_better: bool = False

    def scaled(self, name: str) -> float:
        return self.values[name] / self.values[self.reference] if self.reference else self.values[name]

    def cell(self, name: str) -> str:
        return f"{rounded(self.scaled(name))}{'' if self.reference else f' {self.unit}'}" if name in self.values else ""

    def verdict(self) -> str:
        if self.target is None:
            return ""
        ours = self.scaled(next(name for name in OURS if name in self.values))
        is_met = ours >= self.target if self.more_is_better else ours <= self.target
        return f"{self.target:g}, {'met' if is_met else 'missed'}"

    def cells(self) -> list[str]:
        against = f"{self.reference}, {rounded(self.values[self.reference])} {self.unit}" if self.reference else ""
        return [self.title, against, *map(self.cell, COLUMNS), self.verdict()]


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def line_of(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


HEAD = f"{line_of(['Measure', 'Against', *COLUMNS, 'Target'])}\n{'|---' * (len(COLUMNS) + 3)}|"


@dataclass
class Table:
    rows: list[Row] = field(default_factory=list)

    def add(self, row: Row) -> None:
        print(f"{'' if self.rows else HEAD + chr(10)}{line_of(row.cells())}", flush=True)
        self.rows.append(row)

    def markdown(self) -> str:
        return "\n".join([HEAD, *(line_of(row.cells()) for row in self.rows), ""])
