"""Timed marks, whatever program made them, and the background between them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...errors import SpectroError
from ..entries.file_tree import AudioFile
from ..tables.times import POINT_SECONDS, read_seconds

BACKGROUND = "background"
CLEARANCE_SECONDS = 0.5  # Marks are drawn tight, so the sound may go on a little outside them.


class Mark(NamedTuple):
    recording: AudioFile
    start: float
    end: float
    label: Any  # A name or a list of names; empty for a box that nobody named.
    row: str = ""


@dataclass
class Annotations:
    """What one file says."""

    marks: list[Mark]
    checked: list[AudioFile]  # Recordings that were gone through, with or without a mark.
    label_columns: list[str]
    other_columns: list[str] = field(default_factory=list)  # Not used.


def read_span(start_text: str, end_text: str, where: str) -> tuple[float, float]:
    start, end = read_seconds(start_text, where), read_seconds(end_text, where)
    if not start <= end:
        raise SpectroError(f"{where}: the end must follow a start. Mend or remove the row.")
    return (max(start - POINT_SECONDS / 2, 0), end + POINT_SECONDS / 2) if start == end else (start, end)


def background_marks(marks: list[Mark], checked: list[AudioFile]) -> list[Mark]:
    """Unmarked clips, as long as the marks are so that length gives nothing away, and twice the top class's count."""
    labelled = [mark for mark in marks if mark.label]
    lengths = np.clip([mark.end - mark.start for mark in labelled], 0.2, 10)
    spans: dict[AudioFile, list[tuple[float, float]]] = defaultdict(list, {recording: [] for recording in checked})
    for mark in marks:
        spans[mark.recording].append((mark.start, mark.end))
    clips: list[Mark] = []
    for recording, marked in spans.items():
        if (header := recording.header()) is None:  # It will be listed as unreadable.
            clips += [] if marked else [Mark(recording, 0.0, float(lengths[0]), BACKGROUND)]
            continue
        free_from = 0.0
        for start, end in [*sorted(marked), (header.seconds + CLEARANCE_SECONDS, header.seconds)]:
            free_until = min(start - CLEARANCE_SECONDS, header.seconds)
            while (until := free_from + lengths[len(clips) % len(lengths)]) <= free_until:
                clips.append(Mark(recording, round(free_from, 3), round(until, 3), BACKGROUND))
                free_from = until
            free_from = max(free_from, end + CLEARANCE_SECONDS)
    most = 2 * max(Counter(str(mark.label) for mark in labelled).values())
    return [clips[at] for at in np.unique(np.linspace(0, len(clips) - 1, min(most, len(clips))).astype(int))]
