"""Training any model on one split, whichever library it is built on."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor

from ..data.clips import Clips
from ..data.reading import read_row
from ..data.splits import Split
from ..evaluation.results import Results
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..inference.torch_engine import TorchEngine
from ..models.backbone import Backbone
from ..models.shallow import Shallow, summary_vectors
from .arguments import SpectroTrainingArguments
from .deciding import Decision
from .preparation import run_facts
from .trainer import SpectroTrainer

TIMED_CLIPS = 16


def train_and_test(
    model: Backbone | Shallow,
    extractor: SpectrogramFeatureExtractor,
    split: Split,
    args: SpectroTrainingArguments,
    folder: Path,
) -> Results:
    """A neural model is also saved to `folder`. Shallow ones are not: they could only be pickled."""
    if isinstance(model, Shallow):
        return _fit_shallow(model, extractor, split, args)
    settings = args.changed(output_dir=str(folder), overwrite_output_dir=True)
    trainer = SpectroTrainer(args=settings, dataset=split, processing_class=extractor)
    trainer.train()
    engine = TorchEngine(trainer.model, trainer.processing_class)
    trainer.results.facts["clips_per_second"] = _prediction_rate(split.test, extractor, engine.score_frames)
    trainer.save_model()
    return trainer.results


def _fit_shallow(
    model: Shallow, extractor: SpectrogramFeatureExtractor, split: Split, args: SpectroTrainingArguments
) -> Results:
    multi_label, decision = split.train.multi_label, Decision.planned(args, split)
    start = time.perf_counter()
    model.fit(split, args.seed)
    facts = {**run_facts(args, model, split), **model.facts(), "train_seconds": round(time.perf_counter() - start, 1)}

    def scores(clips: Clips) -> np.ndarray:
        return model.scores(summary_vectors(clips), multi_label=multi_label)

    tested = scores(split.test)
    if len(split.validation):
        tested = decision.fit_scores(scores(split.validation), split.validation, applied_to=tested)
    facts["clips_per_second"] = _prediction_rate(
        split.test, extractor, lambda frames, _: model.scores(frames.float().numpy()[:, 0], multi_label=multi_label)
    )
    return Results.on_test(split, tested, decision.thresholds, facts | decision.facts)


def _prediction_rate(
    clips: Clips, extractor: SpectrogramFeatureExtractor, score: Callable[[Tensor, Tensor], object]
) -> float:
    """Clips a second from decoded samples to scores, so that costly features count."""
    decoded = [read_row(row) for row in next(clips.sample(TIMED_CLIPS).row_blocks())]
    score(*extractor.pack([extractor.spectrogram(*decoded[0])]))
    start = time.perf_counter()
    score(*extractor.pack([extractor.spectrogram(*clip) for clip in decoded]))
    return round(len(decoded) / (time.perf_counter() - start), 1)
