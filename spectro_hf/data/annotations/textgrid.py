"""Praat's TextGrids. A tier is a column."""

from pathlib import Path

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from ...errors import SpectroError
from ..entries.paths import FileFinder
from ..tables.columns import named, requested, undecided
from ..tables.text import read_text
from .marks import Annotations, Mark, read_span


def read_textgrid(path: Path, name: str, finder: FileFinder, label_column: str | None) -> Annotations:
    origin, recording = finder.tree.shown(name), finder.recording_named_like(name)
    try:
        # Without a last line break, praatio drops the last interval.
        grid = parseTextgridStr(read_text(path).replace("\r\n", "\n") + "\n", includeEmptyIntervals=False)
    except (PraatioException, ValueError, IndexError, KeyError) as error:
        raise SpectroError(
            f"{origin} is not a readable TextGrid. In Praat, save it as a text file in UTF-8."
        ) from error
    entries = {tier["name"]: tier["entries"] for tier in grid["tiers"]}
    if len(entries) < len(grid["tiers"]):
        raise SpectroError(f"{origin} has two tiers of one name. Rename one.")
    tiers, filled = list(entries), [tier for tier in entries if entries[tier]]
    if not filled:
        return Annotations([], [recording], [])
    # All tiers count, or a file in which only another tier is filled would bring in that one's labels.
    candidates = [requested(tiers, label_column, flag="label_column", origin=origin)] if label_column else tiers
    if len(candidates := named(candidates, "label") or candidates) > 1:
        raise undecided("label", candidates, tiers, origin)
    marks = [
        Mark(
            recording, *read_span(str(entry[0]), str(entry[-2]), f"{origin}, interval {at}"), entry[-1].strip(), str(at)
        )
        for at, entry in enumerate(entries[candidates[0]], start=1)
        if entry[-1].strip()
    ]
    return Annotations(marks, [recording], candidates, [tier for tier in filled if tier not in candidates])
