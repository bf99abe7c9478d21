"""Label Studio's exports: JSON, JSON-MIN and CSV. Predictions and cancelled annotations are not labels."""

import json
import re
from typing import Any
from urllib.parse import unquote

import pandas as pd

from ...errors import SpectroError
from ..entries.paths import FileFinder
from ..tables.columns import path_column, requested, undecided
from ..tables.text import cell_text
from .marks import Annotations, Mark, read_span

_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")


def flat_export(table: pd.DataFrame, finder: FileFinder) -> pd.DataFrame | None:
    """A row an annotation and a column a control, with files named as on disk; None for other tables."""
    if {"annotations", "data"} <= set(table) and all(isinstance(cell, dict) for cell in table["data"]):
        rows = [
            (number, _flat(task.data, annotation))
            for number, task in zip(table.index, table[["data", "annotations"]].itertuples())
            for annotation in _accepted(task.annotations)
        ]
        table = pd.DataFrame([row for _, row in rows], index=[number for number, _ in rows], dtype=object)
    elif "annotator" in table and {"id", "annotation_id"} & set(table):
        table = table.drop(columns=list(_BOOKKEEPING), errors="ignore").map(_parsed)
    elif not region_columns(table):
        return None
    return table.map(lambda cell: _local_name(cell, finder) if isinstance(cell, str) else cell)


def region_columns(table: pd.DataFrame) -> list[str]:
    return [column for column in table if any(map(_is_regions, table[column]))]


def read_regions(
    table: pd.DataFrame, name: str, finder: FileFinder, label_column: str | None, audio_column: str | None
) -> Annotations:
    origin, candidates = finder.tree.shown(name), region_columns(table)
    if label_column is not None:
        candidates = [requested(candidates, label_column, flag="label_column", origin=origin)]
    if len(candidates) > 1:
        raise undecided("label", candidates, [], origin)
    audio = path_column(table, audio_column, finder.exists, origin=origin)
    recordings = finder.recordings(sorted(set(table[audio].map(cell_text))), beside=name)
    marks = []
    for number, file, regions in zip(table.index, table[audio].map(cell_text), table[candidates[0]]):
        where = f"{origin}, row {number}"
        for region in regions if isinstance(regions, list) else []:
            if not _is_regions([region]):
                raise SpectroError(f"{where}: a region has no start and end. Mend or remove it.")
            labels = region.get("labels") or region.get("choices") or region.get("label") or ""
            span = read_span(cell_text(max(region["start"], 0)), cell_text(region["end"]), where)
            marks.append(Mark(recordings[file], *span, labels[0] if len(labels) == 1 else labels, str(number)))
    others = [column for column in table if column not in (audio, *candidates)]
    return Annotations(marks, list(recordings.values()), candidates, others)


def _accepted(annotations: Any) -> list[dict[str, Any]]:
    kept = (
        [one for one in annotations if isinstance(one, dict) and not one.get("was_cancelled")]
        if isinstance(annotations, list)
        else []
    )
    return [one for one in kept if one.get("ground_truth")] or kept


def _flat(data: dict[str, Any], annotation: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for result in annotation.get("result") or []:
        value, control = result.get("value") or {}, result.get("from_name", "label")
        if "start" in value and "end" in value:
            row.setdefault(control, []).extend([value] if "text" not in value else [])
        elif "choices" in value:
            row[control] = value["choices"]
    return data | row


def _is_regions(cell: Any) -> bool:
    if not isinstance(cell, list) or not cell or not isinstance(cell[0], dict):
        return False
    return all(isinstance(cell[0].get(edge), int | float) for edge in ("start", "end"))


def _parsed(cell: Any) -> Any:
    """In CSV, regions and choices are JSON."""
    if isinstance(cell, str) and cell.startswith(("[{", '{"choices"')):
        try:
            cell = json.loads(cell)
        except ValueError:
            return cell
    return cell["choices"] if isinstance(cell, dict) and "choices" in cell else cell


def _local_name(cell: str, finder: FileFinder) -> str:
    """An upload's address has Label Studio's own folders, and eight hex digits before the name that it had."""
    if "?d=" in cell:
        return unquote(cell.partition("?d=")[2])
    if not re.match(r"/data/upload/|\w+://", cell):
        return cell
    name = unquote(cell.partition("?")[0]).rpartition("/")[2]
    original = re.sub(r"^[0-9a-f]{8}-", "", name)
    return original if not finder.exists(name) and finder.exists(original) else name
