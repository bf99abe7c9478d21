"""Timed labels by file: written as CSV, Raven or Audacity tables, and scored against a reference."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..files import csv_text, spreadsheet_text

EVENT_COLUMNS = ["file", "start", "end", "label", "score"]
SUFFIXES = {"csv": ".events.csv", "raven": ".Table.1.selections.txt", "audacity": ".labels.txt"}
_RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Begin File", "Annotation", "Score"),
)


@dataclass(frozen=True)
class Events:
    table: pd.DataFrame  # The `EVENT_COLUMNS`; a reference needs no score.
    checked: dict[str, float]  # The seconds of each recording that were searched, with or without a find.

    @property
    def seconds(self) -> float:
        return sum(self.checked.values())

    def as_text(self, kind: str, *, band: tuple[float, float], header: bool = True) -> str:
        """Raven's and Audacity's formats describe one recording. A Raven box spans `band`, in hertz."""
        if kind == "csv":
            return csv_text(self.table, header=header)
        rows: list[tuple[str, ...]] = [_RAVEN_COLUMNS] if kind == "raven" else []
        for number, (file, start, end, label, score) in enumerate(self.table.itertuples(index=False), start=1):
            times = (f"{start:.6f}", f"{end:.6f}")
            if kind == "audacity":
                rows.append((*times, _cell(label)))
            else:
                edges, names = (f"{hertz:.1f}" for hertz in band), (_cell(os.path.basename(file)), _cell(label))
                rows.append((str(number), "Spectrogram 1", "1", *times, *edges, *names, f"{score:.4f}"))
        return "".join("\t".join(row) + "\n" for row in rows)

    def scored_against(self, reference: "Events") -> dict[str, Any]:
        """An event is a hit if it overlaps a reference event, of its file and class, that no other has matched."""
        truth, found = reference.table, self.table[self.table["file"].isin(list(reference.checked))]
        is_unmatched = np.ones(len(truth), bool)
        for event in found.itertuples():
            is_alike = (truth["file"] == event.file) & (truth["label"] == event.label)
            overlaps = (truth["start"] < event.end) & (truth["end"] > event.start)
            is_unmatched[np.flatnonzero(is_alike & overlaps & is_unmatched)[:1]] = False
        hits = int((~is_unmatched).sum())
        return {
            "precision": hits / max(len(found), 1),
            "recall": hits / max(len(truth), 1),
            "f1": 2 * hits / max(len(truth) + len(found), 1),
            "false_alarms_per_hour": (len(found) - hits) / reference.seconds * 3600,
        }


def _cell(text: str) -> str:
    """Neither format has quoting, so a tab or line break would shift the columns."""
    return spreadsheet_text(" ".join(text.split()))
