"""inspect"""

import json
from collections.abc import Sequence

from ..data.entries.usage import usage_lines
from ..data.inspection import inspect_dataset
from ..data.options import ClipOptions
from ..errors import join_names
from .parsing import Parser
from .printing import print_table, printable


def inspect(argv: Sequence[str]) -> None:
    parser = Parser("inspect", "--dataset D")
    parser.add_dataset("As for `train`.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_options(ClipOptions)
    flags = parser.parse(argv)
    as_json = flags.pop("json")
    found = inspect_dataset(flags.pop("dataset"), **flags)
    if as_json:
        print(json.dumps(found, ensure_ascii=False))
        return
    print(f"{found['clips']} clips, {len(found['labels'])} classes{', multi-label' * found['multi_label']}\n")
    print(*map(printable, usage_lines(found)), "", sep="\n")
    print_table(["class", "clips"], list(found["labels"].items()))
    lines = {
        "Seconds": found["seconds"]
        and "{min:g} shortest, {median:g} median, {max:g} longest, {sum:.0f} in all".format(**found["seconds"]),
        "Rates": join_names(f"{rate} Hz ({count})" for rate, count in found["rates"].items()),
        "Folds": join_names(f"{fold} ({count})" for fold, count in found["folds"].items()),
        "Groups": found["groups"],
        "Split": found["split"],
        "Clips": join_names(f"{count} {name}" for name, count in found["splits"].items() if count),
        "Test clips that share a source with training": found["splits"].get("test")
        and _count_or_unknown(found["test_sharing_source"]),
        "Duplicates": len(found["duplicates"]) or "none",
    }
    print("", *(f"{name}: {value}" for name, value in lines.items() if value), sep="\n")
    for files in found["duplicates"][:20]:
        print(f"  {printable(join_names(files, 4))}")
    for caution in found.get("split_cautions", []):
        print(f"Note: {printable(caution)}")
    print(f"Unreadable: {len(found['unreadable']) or 'none'}")
    for clip in found["unreadable"]:
        print(f"  {printable(clip['file'])}: {clip['error']}")


def _count_or_unknown(count: int | None) -> str:
    return "unknown, as nothing says where the clips came from" if count is None else str(count)
