"""evaluate and soundscape"""

from collections.abc import Sequence
from pathlib import Path

from ..console import say
from ..detection.segmenting import DetectionOptions
from ..runs.evaluating import EvaluationOptions, evaluate_model
from ..runs.soundscapes import SoundscapeOptions, score_soundscape
from .detection import detection_flags
from .prediction import model_parser
from .printing import print_metrics


def evaluate(argv: Sequence[str]) -> None:
    parser = model_parser("evaluate", "MODEL --dataset D --output_dir O")
    parser.add_dataset("As for `train`.")
    parser.add_argument("--output_dir", help="Where to write metrics.json, predictions.csv and report.html.")
    parser.add_options(EvaluationOptions)
    flags = parser.parse(argv)
    print_metrics(evaluate_model(**flags))
    if flags["output_dir"]:
        say(f"The report is {Path(flags['output_dir'], 'report.html')}")


def soundscape(argv: Sequence[str]) -> None:
    parser = model_parser("soundscape", "MODEL --dataset D --output_dir O")
    parser.add_dataset("As for `train`; its test split is planted.")
    parser.add_argument("--output_dir", required=True, help="Where to write the recording, its events and the scores.")
    parser.add_options(DetectionOptions)
    parser.add_options(SoundscapeOptions)
    flags = parser.parse(argv)
    detection = DetectionOptions(**detection_flags(flags))
    places = [flags.pop(name) for name in ("model", "dataset", "output_dir")]
    print(
        "{planted} clips planted in {seconds:.0f} s at {snr_db:g} dB: precision {precision:.3f}, recall {recall:.3f}, "
        "F1 {f1:.3f}, {false_alarms_per_hour:.1f} false alarms an hour.".format(
            **score_soundscape(*places, detection=detection, settings=SoundscapeOptions(**flags))
        )
    )
