"""plot and explain"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..audio.loading import load_audio
from ..errors import SpectroError
from ..files import new_file
from ..frontends.log_mel_settings import choose_log_mel
from ..frontends.options import FeatureOptions
from ..frontends.survey import ClipSurvey
from ..inference.classifier import SoundClassifier
from ..inference.saliency import feature_maps
from ..options import DeviceOptions
from ..reports import pictures
from ..reports.plots import encode
from .parsing import Parser
from .prediction import load_classifier, model_parser

KINDS = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def plot(argv: Sequence[str]) -> None:
    parser = Parser("plot", "AUDIO")
    parser.add_argument("--model", help="Draw what this trained model sees instead.")
    parser.add_argument("--scale", choices=("mel", "linear", "cqt"), default="mel", help="The frequency axis.")
    flags = _parse(parser, argv, "plot")
    samples, rate = load_audio(flags["audio"])
    if flags["model"]:
        front_end = SoundClassifier.from_pretrained(flags["model"], device="cpu").torch_engine.front_end
        _save(pictures.model_input_figure(samples, rate, front_end, flags["audio"].name), flags)
        return
    representation: Any = "log-mel" if flags["scale"] == "mel" else flags["scale"]
    options = FeatureOptions(sampling_rate=rate, f_max=rate / 2, representation=representation, n_mels=192)
    front_end = choose_log_mel([ClipSurvey.of(samples, rate)], options)
    _save(pictures.overview_figure(samples, rate, front_end, flags["audio"].name), flags)


def explain(argv: Sequence[str]) -> None:
    parser = model_parser("explain", "MODEL AUDIO")
    parser.add_argument("--label", help="The class to explain; by default the predicted one.")
    parser.add_argument("--layer", type=int, help="Draw this layer's feature maps instead; 0 is the first.")
    parser.add_options(DeviceOptions)
    flags = _parse(parser, argv, "explain")
    classifier, clip = load_classifier(flags), load_audio(flags["audio"])
    if (layer := flags["layer"]) is None:
        _save(pictures.titled_explanation_figure(classifier.explain(*clip, label=flags["label"])), flags)
    else:
        engine = classifier.torch_engine
        _save(pictures.feature_maps_figure(*feature_maps(engine, *clip, layer), engine.front_end, layer), flags)


def _parse(parser: Parser, argv: Sequence[str], command: str) -> dict[str, Any]:
    parser.add_argument("audio", type=Path, help="An audio file.")
    parser.add_argument("--output", type=Path, help=f"The picture to write; by default NAME.{command}.png here.")
    parser.add_argument("--overwrite", action="store_true", help="Replace that file.")
    flags = parser.parse(argv)
    flags["output"] = flags["output"] or Path(f"{flags['audio'].stem}.{command}.png")
    if flags["output"].suffix.lower() not in KINDS:
        raise SpectroError(f"--output {flags['output']} must end in one of {', '.join(KINDS)}.")
    return flags


def _save(figure: Figure, flags: dict[str, Any]) -> None:
    with new_file(flags["output"], overwrite=flags["overwrite"]) as path:
        path.write_bytes(encode(figure, flags["output"].suffix[1:].lower()))
    print(flags["output"])
