"""Praat's TextGrids. A tier is a column."""

from pathlib import Path

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from ...errors import SpectroError
from ..sources.paths import FileFinder
from ..tables.columns import named, requested, undecided
from .marks import Annotations, Mark, read_span


def read_textgrid(path: Path, name: str, finder: FileFinder, label_column: str | None) -> Annotations:
    origin, recording = finder.tree.shown(name), finder.recording_named_like(name)
    try:
        grid = textgrid.openTextgrid(str(path), False, "silence", "rename")
    except (PraatioException, ValueError, IndexError, KeyError) as error:
        raise SpectroError(
            f"{origin} is not a readable TextGrid. In Praat, save it as a text file in UTF-8."
        ) from error
    tiers = list(grid.tierNames)
    filled = [tier for tier in tiers if grid.getTier(tier).entries]
    if not filled:
        return Annotations([], [recording], [])
    # All tiers count, or a file in which only another tier is filled would bring in that one's labels.
    candidates = [requested(tiers, label_column, flag="label_column", origin=origin)] if label_column else tiers
    if len(candidates := named(candidates, "label") or candidates) > 1:
        raise undecided("label", candidates, tiers, origin)
    marks = [
        Mark(
            recording,
            *read_span(f"{entry[0]:f}", f"{entry[-2]:f}", f"{origin}, interval {number}"),
            entry.label,
            str(number),
        )
        for number, entry in enumerate(grid.getTier(candidates[0]).entries, start=1)
    ]
    return Annotations(marks, [recording], candidates, [tier for tier in filled if tier not in candidates])
