"""predict, embed and export"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..audio.decoding import AudioError
from ..audio.formats import audio_files
from ..console import progress, say
from ..errors import SpectroError
from ..files import new_file
from ..inference.classifier import SoundClassifier
from ..inference.embedder import SoundEmbedder
from ..options import DeviceOptions
from .parsing import Parser
from .printing import print_table, printable


def model_parser(
    command: str, usage: str = "MODEL AUDIO...", *, model: str = "A trained model's folder or Hub id."
) -> Parser:
    parser = Parser(command, usage)
    parser.add_argument("model", help=model)
    if "AUDIO..." in usage:
        parser.add_argument("audio", nargs="+", help="Audio files, or folders of them.")
    return parser


class EachFile:
    """Reports a bad file and goes on, then exits with 1 at the end of the `with` block."""

    def __init__(self, paths: list[str]) -> None:
        self.files, self.failed = audio_files(paths), False

    def __enter__(self) -> "EachFile":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self.failed and error is None:
            sys.exit(1)

    def map[Result](self, work: Callable[[str], Result]) -> Iterator[tuple[str, Result]]:
        hidden = len(self.files) < 2 or not sys.stderr.isatty()
        with progress("Files", len(self.files), "file", delay=3, leave=False, disable=hidden) as bar:
            for file in self.files:
                try:
                    yield file, work(file)
                except AudioError as error:
                    say(f"error: {printable(error)}")
                    self.failed = True
                bar.update()


def load_classifier(flags: dict[str, Any]) -> SoundClassifier:
    return SoundClassifier.from_pretrained(flags["model"], device=flags.get("device"))


def predict(argv: Sequence[str]) -> None:
    parser = model_parser("predict")
    parser.add_argument("--json", action="store_true", help="Print a JSON line a file, with every class's score.")
    parser.add_options(DeviceOptions)
    flags = parser.parse(argv)
    classifier, rows = load_classifier(flags), []
    with EachFile(flags["audio"]) as each:
        for file, result in each.map(classifier.predict):
            if flags["json"]:
                print(json.dumps({"file": file, **result}), flush=True)
                continue
            chosen = result["labels"] if "labels" in result else [result["label"]]
            others = [label for label in result["scores"] if label not in chosen][:2]
            scored = (
                ", ".join(f"{label} {result['scores'][label]:.2f}" for label in labels) for labels in (chosen, others)
            )
            rows.append([file, *(text or "-" for text in scored)])
        if rows:
            print_table(["file", classifier.task.result_key, "next"], rows)


def embed(argv: Sequence[str]) -> None:
    import pyarrow.parquet as pq

    from ..inference.embeddings import embedding_rows

    parser = model_parser("embed", model="A trained model, an encoder's Hub id, several joined by +, probe or best.")
    parser.add_argument("--output", type=Path, help="The Parquet file to write.")
    parser.add_argument("--per_window", action="store_true", help="A vector for each window, not each file.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the output file.")
    parser.add_argument("--search", help="A Parquet file from an earlier `embed`: list its rows most like AUDIO.")
    parser.add_argument("--top_k", type=int, default=10, help="How many rows --search lists (default: 10).")
    parser.add_options(DeviceOptions)
    flags = parser.parse(argv)
    if (flags["output"] is None) == (flags["search"] is None):
        raise SpectroError("Give either --output to store vectors, or --search to find similar clips.")
    if flags["output"] and flags["output"].suffix.lower() not in (".parquet", ".pq"):
        raise SpectroError(f"--output {flags['output']}: vectors are written as Parquet, so end it in .parquet.")
    embedder = SoundEmbedder.from_pretrained(flags["model"], device=flags.get("device"))
    with EachFile(flags["audio"]) as each:
        if flags["search"]:
            for file, found in each.map(
                lambda file: embedder.find_similar(file, flags["search"], top_k=flags["top_k"])
            ):
                print(f"Like {printable(file)}:")
                print_table(list(found), found.to_numpy().tolist())
            return
        with new_file(flags["output"], overwrite=flags["overwrite"]) as path, ExitStack() as stack:
            writer = None
            for _, rows in each.map(
                lambda file: embedding_rows(embedder.torch_engine, file, per_window=flags["per_window"])
            ):
                writer = writer or stack.enter_context(pq.ParquetWriter(path, rows.schema))
                writer.write_table(rows)
            if writer is None:
                raise SpectroError("No file could be read, so nothing was written.")
        print(flags["output"])


def export(argv: Sequence[str]) -> None:
    from ..export.exporting import ExportOptions, export_onnx

    parser = model_parser("export", "MODEL --output_dir O [--int8]")
    parser.add_argument("--output_dir", required=True, help="Where to write model.onnx and onnx_config.json.")
    parser.add_dataset("Real clips to calibrate --int8 on, and to check the export with.", required=False)
    parser.add_options(ExportOptions)
    print(
        "model.onnx is {megabytes} MB. On {clips} {audio} clips it picks torch's top class for {same_top_class:.0%}; "
        "scores differ by {mean_difference:.4f} on average and {largest_difference:.4f} at most.".format(
            **export_onnx(**parser.parse(argv))
        )
    )
