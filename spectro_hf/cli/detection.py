"""detect and listen"""

import json
import os
import shutil
import sys
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..audio.decoding import MAX_CHANNELS, MAX_RATE, MIN_RATE
from ..audio.live import PCM_FORMATS, open_microphone, pcm_chunks
from ..console import say
from ..detection.segmenting import DetectionOptions
from ..errors import SpectroError
from ..files import write_csv
from ..options import DeviceOptions
from ..output.folder import OutputFolder
from .prediction import EachFile, load_classifier, model_parser
from .printing import printable


def detection_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Take the `DetectionOptions` out of `flags`."""
    return {name: flags.pop(name) for name in vars(DetectionOptions()) if name in flags}


def detect(argv: Sequence[str]) -> None:
    from ..detection.events import SUFFIXES
    from ..detection.recordings import detect_in

    parser = model_parser("detect")
    parser.add_argument("--format", choices=SUFFIXES, default="csv", help="How events are written (default: csv).")
    parser.add_argument(
        "--output_dir", type=Path, help="Write each recording's events, window scores and timeline here."
    )
    parser.add_argument("--overwrite_output_dir", action="store_true", help="Replace earlier results there.")
    parser.add_options(DetectionOptions)
    parser.add_options(DeviceOptions)
    flags = parser.parse(argv)
    options, kind, folder = DetectionOptions(**detection_flags(flags)), flags["format"], flags["output_dir"]
    with EachFile(flags["audio"]) as each:
        if kind != "csv" and folder is None and len(each.files) > 1:
            raise SpectroError(f"--format {kind} describes one recording. For several, add --output_dir.")
        if folder is None and flags["overwrite_output_dir"]:
            raise SpectroError("--overwrite_output_dir needs an --output_dir.")
        names, suffixes = _output_names(each.files), (SUFFIXES[kind], ".windows.csv", ".timeline.png")
        planned = [name + suffix for name in names.values() for suffix in suffixes]
        output = folder and OutputFolder(folder, "detect", planned, overwrite=flags["overwrite_output_dir"])
        with output or nullcontext():
            engine = load_classifier(flags).engine
            band = engine.facts.f_min, engine.facts.f_max
            for number, (file, found) in enumerate(each.map(lambda file: detect_in(engine, file, None, options))):
                if not output:
                    print(found.events.as_text(kind, band=band, header=not number), end="", flush=True)
                    continue
                from ..reports.plots import encode, timeline_figure

                with output.staged() as stage:
                    events, windows, timeline = (stage / (names[file] + suffix) for suffix in suffixes)
                    events.parent.mkdir(parents=True, exist_ok=True)
                    events.write_text(found.events.as_text(kind, band=band), encoding="utf-8")
                    write_csv(windows, found.windows.add_prefix("score_").reset_index())
                    figure = timeline_figure(found.events.table, found.windows, found.events.seconds, Path(file).name)
                    timeline.write_bytes(encode(figure))
                say(f"{folder / events.relative_to(stage)} (events: {len(found.events.table)})")


def _output_names(files: list[str]) -> dict[str, str]:
    """Each recording's path below their common folder, with its extension only where two would clash."""
    root = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])
    paths = {file: os.path.relpath(file, root) for file in files}
    stems = Counter(os.path.splitext(path)[0] for path in paths.values())
    return {file: path if stems[stem := os.path.splitext(path)[0]] > 1 else stem for file, path in paths.items()}


def listen(argv: Sequence[str]) -> None:
    parser = model_parser("listen", "MODEL")
    parser.add_argument("--microphone", help="A device's number or part of its name; by default the system's.")
    parser.add_argument("--stdin", action="store_true", help="Read raw PCM from standard input.")
    parser.add_argument("--sampling_rate", type=int, help="The PCM's rate in Hz; needed with --stdin.")
    parser.add_argument("--pcm_format", choices=PCM_FORMATS, default="s16le", help="Its samples (default: s16le).")
    parser.add_argument("--pcm_channels", type=int, default=1, help="Its channels (default: 1).")
    parser.add_argument("--json", action="store_true", help="Print a JSON line each hop, as when output is piped.")
    parser.add_options(DetectionOptions)
    parser.add_options(DeviceOptions)
    flags = parser.parse(argv)
    rate = flags["sampling_rate"]
    if flags["stdin"] != (rate is not None):
        raise SpectroError("--stdin and --sampling_rate go together: raw PCM does not say its own rate.")
    if flags["stdin"] and not (MIN_RATE <= rate <= MAX_RATE and 1 <= flags["pcm_channels"] <= MAX_CHANNELS):
        raise SpectroError(f"--sampling_rate must be {MIN_RATE} to {MAX_RATE}, and --pcm_channels 1 to {MAX_CHANNELS}.")
    if flags["stdin"]:
        chunks = pcm_chunks(sys.stdin.buffer, flags["pcm_format"], flags["pcm_channels"])  # type: ignore[arg-type]
    else:
        chunks, rate = open_microphone(flags["microphone"])
    results = load_classifier(flags).listen(chunks, rate, **detection_flags(flags))
    if flags["json"] or not sys.stdout.isatty():
        for result in results:
            print(json.dumps(result), flush=True)
    else:
        _show_live(results)


def _show_live(results: Iterable[dict[str, Any]]) -> None:
    """What sounds now, in a bar that is hard to miss, over the top scores and the last sounds heard."""
    heard: deque[str] = deque(maxlen=8)
    before: list[str] = []
    print("Listening. Ctrl-C stops.", flush=True)
    for result in results:
        if result["skipped"]:
            continue
        clock, labels = "{:02.0f}:{:02.0f}".format(*divmod(int(result["end"]), 60)), result["labels"]
        heard.extendleft(f"  {clock}  {printable(label)}" for label in labels if label not in before)
        before, width = labels, shutil.get_terminal_size().columns - 1
        banner = f"  {clock}  {printable(', '.join(labels)) or 'nothing to report'}".ljust(width)
        top = sorted(result["scores"].items(), key=lambda item: -item[1])[:5]
        bars = [
            f"  {printable(label)[:24]:24} {score:.2f} {'█' * round(score * max(width - 34, 1))}" if score else ""
            for label, score in top
        ]
        lines = [f"\x1b[{'1;97;41' if labels else '7'}m{banner}\x1b[0m", "", *bars, "", "Heard (Ctrl-C stops):", *heard]
        print("\x1b[H\x1b[J" + "\n".join(lines), flush=True)
