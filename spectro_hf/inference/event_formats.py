"""Events as CSV, Raven selection tables and Audacity labels."""

import os

import pandas as pd

from ..files import csv_text, spreadsheet_text
from .engine import ModelFacts

SUFFIXES = {"csv": ".events.csv", "raven": ".Table.1.selections.txt", "audacity": ".labels.txt"}
_RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Begin File", "Annotation", "Score"),
)


def format_events(events: pd.DataFrame, kind: str, facts: ModelFacts, *, header: bool = True) -> str:
    """Raven's and Audacity's formats describe one recording. A Raven box spans all that the model hears."""
    if kind == "csv":
        return csv_text(events, header=header)
    rows: list[tuple[str, ...]] = [_RAVEN_COLUMNS] if kind == "raven" else []
    for number, (file, start, end, label, score) in enumerate(events.itertuples(index=False), start=1):
        times = (f"{start:.6f}", f"{end:.6f}")
        if kind == "audacity":
            rows.append((*times, _cell(label)))
        else:
            band, names = (f"{facts.f_min:.1f}", f"{facts.f_max:.1f}"), (_cell(os.path.basename(file)), _cell(label))
            rows.append((str(number), "Spectrogram 1", "1", *times, *band, *names, f"{score:.4f}"))
    return "".join("\t".join(row) + "\n" for row in rows)


def _cell(text: str) -> str:
    """Neither format has quoting, so a tab or line break would shift the columns."""
    return spreadsheet_text(" ".join(text.split()))
