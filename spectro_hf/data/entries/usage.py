"""Which files and columns were used for what, and which were not."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...errors import join_names


@dataclass
class Usage:
    files: dict[str, dict[str, None]] = field(default_factory=dict)  # By role, in order and without repeats.
    columns: dict[str, dict[str, None]] = field(default_factory=dict)
    left_out: dict[str, dict[str, None]] = field(default_factory=dict)  # Files and rows, by reason.
    other_columns: dict[str, None] = field(default_factory=dict)
    is_one_source: bool = True
    sources: list[dict[str, Any]] = field(default_factory=list)  # Each `Candidate` that groups the clips, described.
    sources_are_guessed: bool = False

    def use_files(self, role: str, names: Iterable[str]) -> None:
        _add(self.files, role, names)

    def use_columns(self, role: str, names: Iterable[str]) -> None:
        _add(self.columns, role, names)

    def leave_out(self, reason: str, names: Iterable[str]) -> None:
        _add(self.left_out, reason, names)

    def drop_columns(self, role: str, names: Iterable[str]) -> None:
        for name in names:
            self.columns.get(role, {}).pop(name, None)

    def see_columns(self, names: Iterable[str]) -> None:
        """Those that no role takes are reported as not used."""
        self.other_columns |= dict.fromkeys(names)

    def as_dict(self) -> dict[str, Any]:
        used = {name for names in self.columns.values() for name in names}
        unused = {name for names in self.left_out.values() for name in names}
        files = {role: {name: None for name in names if name not in unused} for role, names in self.files.items()}
        return {
            "sources": self.sources,
            "used": {"files": _lists(files), "columns": _lists(self.columns)},
            "unused": {"files": _lists(self.left_out), "columns": [n for n in self.other_columns if n not in used]},
        }


def usage_lines(usage: dict[str, Any]) -> list[str]:
    """`Usage.as_dict` in words."""
    used, unused = usage["used"], usage["unused"]
    lines = [
        f"{title}: " + "; ".join(f"{join_names(names, 4)} ({role})" for role, names in used[kind].items())
        for title, kind in (("Files", "files"), ("Columns", "columns"))
        if used[kind]
    ]
    return [*lines, *unused_lines(unused), *map(source_line, usage["sources"])]


def source_line(source: dict[str, Any]) -> str:
    sets = f"{source['sources']} source{'s' * (source['sources'] != 1)}"
    example = " and ".join(source["files"]) + f" ({source['example']})" * bool(source["example"])
    return f"Found: clips with {source['by']} ({sets}), such as {example}"


def unused_lines(unused: dict[str, Any]) -> list[str]:
    lines = [f"Not used, {reason}: {join_names(names, 4)}" for reason, names in unused["files"].items()]
    if unused["columns"]:
        lines.append(f"Columns not used: {join_names(unused['columns'], 20)}")
    return lines


def _add(groups: dict[str, dict[str, None]], key: str, names: Iterable[str]) -> None:
    if found := dict.fromkeys(names):
        groups.setdefault(key, {}).update(found)


def _lists(groups: dict[str, dict[str, None]]) -> dict[str, list[str]]:
    return {key: list(names) for key, names in groups.items() if names}
