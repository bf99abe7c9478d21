"""predict"""

import json
import sys
from collections.abc import Sequence

from ..audio.decoding import AudioError
from ..audio.formats import audio_files
from ..inference.classifier import SoundClassifier
from .parsing import Parser
from .printing import print_table, printable


def predict(argv: Sequence[str]) -> None:
    parser = Parser("predict", "MODEL AUDIO...")
    parser.add_argument("model", help="A trained model's folder or Hub id.")
    parser.add_argument("audio", nargs="+", help="Audio files, or folders of them.")
    parser.add_argument("--json", action="store_true", help="Print a JSON line a file, with every class's score.")
    flags = parser.parse(argv)
    classifier = SoundClassifier.from_pretrained(flags["model"])
    rows, failed = [], False
    for file in audio_files(flags["audio"]):
        try:
            result = classifier.predict(file)
        except AudioError as error:
            print(f"error: {printable(error)}", file=sys.stderr)
            failed = True
            continue
        if flags["json"]:
            print(json.dumps({"file": file, **result}), flush=True)
            continue
        chosen = result["labels"] if classifier.multi_label else [result["label"]]
        others = [label for label in result["scores"] if label not in chosen][:2]
        rows.append(
            [
                file,
                *(
                    ", ".join(f"{label} {result['scores'][label]:.2f}" for label in labels) or "-"
                    for labels in (chosen, others)
                ),
            ]
        )
    if rows:
        print_table(["file", "labels" if classifier.multi_label else "label", "next"], rows)
    if failed:
        sys.exit(1)
