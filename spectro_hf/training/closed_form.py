"""Fitting a read-out's head by ridge regression on cached summaries, with no gradient step."""

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..console import say
from ..data.clips import Clips
from ..data.origins.links import linked_rows, source_ids
from ..inference.summary_cache import Summaries
from .experiment import Experiment
from .ridge import BLOCK_ROWS, Examples, fit_ridge


def fit_head(model: PreTrainedModel, experiment: Experiment) -> np.ndarray:
    """Set the model's standardisation and head. It returns each training clip's logits without its own source."""
    training, task = experiment.split.train, experiment.task
    summaries = _summaries(model, experiment, training, exact=False)
    clip = summaries.clip
    shares = torch.from_numpy(task.window_weights(summaries.loudness.numpy()))
    weights = shares / torch.zeros(len(training)).index_add(0, clip, shares)[clip]
    if experiment.args.balance_classes and task.classes_exclude_each_other:
        rarity = 1 / training.class_counts[training.targets]
        weights *= torch.from_numpy(rarity / rarity.mean())[clip]
    examples = Examples(
        summaries.read,
        [encoder["widths"] for encoder in model.config.encoders],
        torch.from_numpy(training.flags).float()[clip],
        weights.clamp(min=1e-3),
        _sources(training)[clip.numpy()],
        task,
    )
    head = fit_ridge(examples, experiment.args.seed)
    with torch.no_grad():
        for target, values in zip(
            (model.readout.mean, model.readout.scale, model.classifier.weight, model.classifier.bias),
            (head.mean, head.scale, head.weight, head.bias),
        ):
            target.copy_(values)
    model.config.encoder_weights = [round(weight, 3) for weight in head.encoder_weights]
    model.config.ridge_penalty = round(head.penalty, 4)
    logits = task.pool(head.held_out_logits, summaries.loudness, clip, len(training)).numpy()
    say(f"Ridge penalty {head.penalty:.3f}; encoder weights {', '.join(f'{w:.2f}' for w in head.encoder_weights)}.")
    return logits


@torch.no_grad()
def cached_logits(model: PreTrainedModel, experiment: Experiment, clips: Clips) -> np.ndarray:
    """In float32, as `predict` scores. A fold of `cv` reuses the summaries that the other folds train on."""
    if not len(clips):
        return np.zeros((0, len(clips.labels)))
    summaries = _summaries(model, experiment, clips, exact=not experiment.split.is_one_of_folds)

    def logits(rows: np.ndarray) -> Tensor:
        return model.classifier(model.readout.standardised(summaries.read(rows).to(model.device))).cpu()

    blocks = np.array_split(np.arange(len(summaries.clip)), len(summaries.clip) // BLOCK_ROWS + 1)
    return clips.task.pool(torch.cat([*map(logits, blocks)]), summaries.loudness, summaries.clip, len(clips)).numpy()


def _summaries(model: PreTrainedModel, experiment: Experiment, clips: Clips, *, exact: bool) -> Summaries:
    args = experiment.args
    return Summaries(
        clips,
        model.eval(),
        experiment.front_end,
        fingerprints=experiment.family.encoder_fingerprints,  # type: ignore[attr-defined]
        cache=args.cache_folder,
        dtype=torch.bfloat16
        if args.bf16 and not exact
        else torch.float16
        if args.fp16 and not exact
        else torch.float32,
    )


def _sources(clips: Clips) -> np.ndarray:
    """What is left out together. If most clips are of classes with one source, it has to be single clips."""
    sources = source_ids(clips.table)
    has_several = np.array([len(set(sources[own])) > 1 for own in clips.flags.T])
    is_predictable = ~clips.flags[:, ~has_several].any(1)
    return sources if is_predictable.mean() > 0.5 else linked_rows(clips.table[["digest"]])
