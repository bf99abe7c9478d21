"""Exporting a checkpoint to ONNX, with the spectrogram inside the graph."""

import contextlib
import io
import logging
import os
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..api import with_options
from ..data.clips import Clips
from ..data.options import ClipOptions
from ..data.reading import examine
from ..data.sources.loading import Source
from ..data.sources.opening import open_clips, print_usage
from ..data.sources.synthetic import assorted_sounds
from ..data.splitting.splits import make_split
from ..errors import SpectroError, require
from ..files import write_json
from ..frontends.feature_extraction_spectrogram import DYNAMIC_RANGE_DB
from ..inference.onnx_engine import OnnxEngine
from ..inference.torch_engine import TorchEngine
from ..models.checkpoint_format import FORMAT_VERSION
from ..models.engine import EXPORT_CONFIG, EXPORT_MODEL
from ..options import option
from ..output.folder import OutputFolder

OPSET = 20
CALIBRATION_CLIPS, CHECK_CLIPS = 100, 32
LARGEST_FLOAT_DIFFERENCE = 0.02
Audio = list[tuple[np.ndarray, int]]


@dataclass
class ExportOptions(ClipOptions):
    int8: bool = option(False, "Quantise to 8 bits: about a quarter of the size, and faster but for EfficientNets.")
    overwrite_output_dir: bool = option(False, "Replace an earlier export in the output folder.")


@with_options(ExportOptions)
def export_onnx(
    model: str | os.PathLike, output_dir: str | os.PathLike, *, dataset: Source | None = None, options: ExportOptions
) -> dict[str, Any]:
    """Write model.onnx and onnx_config.json, and check them against the torch model.

    Args:
        model: A trained model's folder or Hub id.
        output_dir: The folder to write.
        dataset: int8 calibrates on its training split, and the check runs on its test split. Without it, both use
            synthetic sounds.

    Returns:
        The check: `same_top_class`, `mean_difference` and `largest_difference` over so many `clips`, and `megabytes`.

    Example:
        >>> export_onnx("out", "onnx", dataset="clips", int8=True)
    """
    for needed in ("onnx", "onnxruntime", "onnxscript"):
        require(needed, extra="onnx")
    if Path(output_dir, "config.json").exists():
        raise SpectroError(f"{output_dir} already holds config.json. An export needs a folder of its own.")
    names, overwrite = (EXPORT_MODEL, EXPORT_CONFIG), options.overwrite_output_dir
    with OutputFolder(output_dir, "export", names, last=EXPORT_CONFIG, overwrite=overwrite) as folder:
        return _export(model, dataset, options, folder)


def _export(
    model: str | os.PathLike, dataset: Source | None, options: ExportOptions, folder: OutputFolder
) -> dict[str, Any]:
    import onnx

    from .graph import with_audio_input
    from .quantising import quantise

    engine = TorchEngine.load(model, "cpu")
    facts, front_end = engine.facts, engine.front_end
    if not (engine.family.can_export and front_end.can_export):
        raise SpectroError(
            f"{model} cannot be exported: stock speech models, ASTs, small nets and cqt have no ONNX form."
        )
    calibration, check = _real_clips(dataset, options) if dataset is not None else _synthetic_clips(engine)

    with folder.staged() as stage:
        path = stage / EXPORT_MODEL
        with _silenced():
            _export_network(engine, path)
            if options.int8:
                quantise(path, _loudest_windows(engine, calibration))
        network = onnx.load(path)
        for node in network.graph.node:
            del node.metadata_props[:]  # Stack traces, with this machine's paths.
        onnx.save(with_audio_input(network, front_end, classes=len(facts.labels), task=facts.task), path)
        config = {"format_version": FORMAT_VERSION, "int8": options.int8, "model": asdict(facts)}
        write_json(stage / EXPORT_CONFIG, config)
        exported = OnnxEngine(stage)
        _check_silence(engine, exported, check[0], int8=options.int8)
        ours, theirs = engine.score_clips(check), exported.score_clips(check)
        closeness: dict[str, Any] = {
            "audio": "synthetic" if dataset is None else "real",
            "clips": len(check),
            "same_top_class": float((ours.argmax(1) == theirs.argmax(1)).mean()),
            "largest_difference": float(np.abs(ours - theirs).max()),
            "mean_difference": float(np.abs(ours - theirs).max(1).mean()),
            "megabytes": round(path.stat().st_size / 1e6, 1),
        }
        if not options.int8 and not closeness["largest_difference"] < LARGEST_FLOAT_DIFFERENCE:
            raise SpectroError(
                f"The export's scores are off by {closeness['largest_difference']:.3f}, so it was not kept."
            )
        write_json(stage / EXPORT_CONFIG, {**config, "check": closeness})
    return closeness


def _check_silence(engine: TorchEngine, exported: OnnxEngine, clip: tuple[np.ndarray, int], *, int8: bool) -> None:
    """The exporter drops a sum with a constant of 1e-8 or less, so such a floor must be written with `clamp`."""
    samples, rate = clip
    silence = np.zeros(round(2 * engine.facts.window_seconds * rate), np.float32)
    clips = [(silence, rate), (np.concatenate([samples, silence, samples]), rate)]
    difference = np.abs(engine.score_clips(clips) - exported.score_clips(clips)).max()
    if not difference < (1 if int8 else LARGEST_FLOAT_DIFFERENCE):
        raise SpectroError(f"The export's scores for silence are off by {difference:.3f}, so it was not kept.")


class Network(nn.Module):
    def __init__(self, engine: TorchEngine) -> None:
        super().__init__()
        self.model, self.front_end = engine.model.to(memory_format=torch.contiguous_format), engine.front_end

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model(**self.front_end.model_inputs(windows.permute(0, 2, 3, 1))).logits
        return logits, self.front_end.loudness(windows)


def _export_network(engine: TorchEngine, path: Path) -> None:
    from .graph import LOUDNESS, WINDOW_LOGITS, WINDOWS

    example = torch.zeros(2, engine.facts.num_frames, *engine.front_end.frame_shape)
    names: dict[str, Any] = {"input_names": [WINDOWS], "output_names": [WINDOW_LOGITS, LOUDNESS]}
    shapes = ({0: torch.export.Dim("windows")},)
    network = Network(engine).eval()
    network(example)  # Cached filters must be made from real tensors, not while tracing.
    program = torch.onnx.export(network, (example,), dynamic_shapes=shapes, opset_version=OPSET, verbose=False, **names)
    program.save(path, external_data=False)  # type: ignore[union-attr]


def _loudest_windows(engine: TorchEngine, clips: Audio) -> Iterator[np.ndarray]:
    for clip in clips:
        window = engine.front_end.loudest_window(engine.front_end.encode(*clip))
        yield window.permute(0, 3, 1, 2).contiguous().numpy()


def _real_clips(dataset: Source, options: ExportOptions) -> tuple[Audio, Audio]:
    def decoded(clips: Clips, most: int) -> Audio:
        rows = [row for block in clips.sample(most).row_blocks() for row in block]
        found = [examine(row, lambda samples, rate: (samples[: 30 * rate].copy(), rate))[1] for row in rows]
        if not any(found):
            clips.examined().readable(skip=False)
        return [clip for clip in found if clip]

    split = make_split(print_usage(open_clips(dataset, options)), options)
    return decoded(split.train, CALIBRATION_CLIPS), decoded(split.test if len(split.test) else split.train, CHECK_CLIPS)


def _synthetic_clips(engine: TorchEngine) -> tuple[Audio, Audio]:
    """Assorted sounds, brought to about the level of the training clips."""
    facts, random = engine.facts, np.random.default_rng(0)
    clips = []
    for samples in assorted_sounds(CALIBRATION_CLIPS + CHECK_CLIPS, facts.window_seconds, facts.sampling_rate):
        peak = engine.front_end.spectrogram_to_show(samples).max()
        gain = facts.floor_db + DYNAMIC_RANGE_DB + random.uniform(-15, 8) - float(peak)
        clips.append((samples * 10 ** (gain / 20), facts.sampling_rate))
    return clips[CHECK_CLIPS:], clips[:CHECK_CLIPS]


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """The exporter and the quantiser advise their own developers at length."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
