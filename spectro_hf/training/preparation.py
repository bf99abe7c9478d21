"""From a source to clips with features, and from those to a split with its own statistics."""

import copy
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ..console import say
from ..data.clips import Clips
from ..data.featurize import feature_extractor_of, with_features
from ..data.fitting import fit_statistics, say_band, survey
from ..data.heard import SPLIT_FILE, seen_in_training
from ..data.loading import Source, each_source, source_name
from ..data.opening import open_clips, say_usage
from ..data.splits import Split, make_split
from ..data.synthetic import SYNTHETIC
from ..errors import SpectroError, listing
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.settings import ClipSurvey, describe, tutorial_extractor
from ..files import read_json
from ..models.backbone import Backbone
from ..models.loading import load_extractor, quiet_transformers
from ..models.shallow import Shallow
from .arguments import SpectroTrainingArguments
from .resuming import as_begun, looping_features


def saved_copy(model: PreTrainedModel, scratch: Path) -> str:
    """A loaded model as a folder, with what its own folder says of its features, clips and backbone."""
    origin = model.name_or_path
    with quiet_transformers():
        model.save_pretrained(folder := scratch / (Path(origin).resolve().name if origin else type(model).__name__))
    for name in ("preprocessor_config.json", "metrics.json", SPLIT_FILE):
        if origin and Path(origin, name).is_file():
            shutil.copyfile(Path(origin, name), folder / name)
    return str(folder)


def open_training_clips(source: Source | None, args: SpectroTrainingArguments) -> Clips:
    if source is None:
        raise SpectroError("No dataset was given. Pass --dataset with a folder, a label table or a Hub id.")
    clips = open_clips(source, args)
    _check_classes(clips)
    return clips


def prepare_split(
    source: Source | None,
    args: SpectroTrainingArguments,
    backbone: Backbone,
    extractor: SpectrogramFeatureExtractor | None,
) -> tuple[Split, SpectrogramFeatureExtractor]:
    clips = open_training_clips(source, args)
    # Duplicates are known only after decoding, so the settings come from the split as it stands without them.
    training = split_for(clips, args).train
    given = extractor or feature_extractor_of(source)
    extractor = as_begun(given, args) if given else extractor_for(backbone, lambda: survey(training), args)
    return split_for(featurized(say_usage(clips), extractor, args), args), extractor


def extractor_for(
    model: Backbone | Shallow, surveys: Callable[[], list[ClipSurvey]], args: SpectroTrainingArguments
) -> SpectrogramFeatureExtractor:
    if isinstance(model, Backbone) and args.freeze_backbone and hasattr(model.config, "spectro_hf"):
        # A frozen backbone cannot adapt, so it must see the features that it was trained on.
        args.refuse_features(f"--freeze_backbone on {model.name}")
        extractor = load_extractor(model.name)
        extractor.keeps_statistics = True
        say(f"The frozen model keeps its own features, and hears nothing above {extractor.f_max:.0f} Hz.")
        say_band(extractor, surveys())
        return extractor
    found = surveys()
    # 0.1.0 never limited the band.
    offered = [replace(clip, shared_hertz=None) for clip in found] if looping_features(args) else found
    if isinstance(model, Backbone) and args.recipe == "tutorial":
        extractor = tutorial_extractor(offered, args, num_channels=model.num_channels)
    else:
        extractor = model.choose_extractor(offered, args)
    say_band(extractor, found)
    return as_begun(extractor, args)


def featurized(clips: Clips, extractor: SpectrogramFeatureExtractor, args: SpectroTrainingArguments) -> Clips:
    say(f"Features: {describe(extractor)}")
    return with_features(clips, extractor, args)


def split_for(clips: Clips, args: SpectroTrainingArguments) -> Split:
    split = make_split(clips, args, needs_validation=args.needs_validation)
    if args.needs_validation and not len(split.validation):
        raise SpectroError(
            "Evaluating during training, or choosing an --operating_point, needs a validation split: test data must "
            "not be used for model selection. Pass --validation_fold or a --validation_size above 0."
        )
    return split


def unheard_by(model: str, split: Split, *, is_shared: bool) -> Split:
    """Without the test clips that the starting model was trained on. A split that others share cannot lose any."""
    if (seen := seen_in_training(split.test, model)) is None or not seen.any():
        return split
    if is_shared or seen.all():
        raise SpectroError(
            f"{model} was trained on {seen.sum()} of the {len(seen)} test clips or on their sources, which would "
            "flatter the score. Give another --model or other clips, or test nothing: `train` with --test_size 0."
        )
    description = f"{split.description}, less {seen.sum()} test clips that the starting model had heard"
    return replace(split, test=split.test.select(np.flatnonzero(~seen)), description=description)


def fitted_to(extractor: SpectrogramFeatureExtractor, split: Split) -> SpectrogramFeatureExtractor:
    """A copy with the statistics of the training part, after saying what the split holds."""
    _check_classes(split.train)
    sizes = ", ".join(f"{len(part)} {name}" for name, part in split.parts.items() if len(part))
    kind = "multi-label classes" if split.train.multi_label else "classes"
    say(f"Clips: {sizes}, in {len(split.train.labels)} {kind}. Split: {split.local_description}.")
    if untrained := [label for label, count in zip(split.train.labels, split.train.class_counts) if not count]:
        say(f"No training clip has the label {listing(untrained)}, so the model cannot learn it.")
    extractor = copy.deepcopy(extractor)
    fit_statistics(extractor, split.train)
    return extractor


def run_facts(args: SpectroTrainingArguments, backbone: Backbone | Shallow, split: Split) -> dict[str, Any]:
    """What metrics.json says besides the scores. It names no local path, since it goes to the Hub."""
    return {
        "n_train": len(split.train),
        "n_validation": len(split.validation),
        "n_skipped": len(split.train.skipped),
        "processes": args.world_size,
        **split.facts(),
        "dataset": source_name(args.dataset),
        "synthetic": SYNTHETIC in each_source(args.dataset),
        "model": backbone.public_name,
        "base_model": backbone.hub_id or _base_of(Path(backbone.name)),
    }


def as_one_source(dataset: Source | None, held_out: Source | None) -> Source | None:
    """`train_dataset` and `eval_dataset`, as a dataset with its own test split."""
    if held_out is None:
        return dataset
    if isinstance(dataset, str | Mapping) or isinstance(held_out, str | Mapping):
        raise SpectroError("With eval_dataset, both it and train_dataset must be a `Dataset`.")
    return {"train": dataset, "test": held_out}


def _base_of(folder: Path) -> str | None:
    """The backbone behind one of our own models, whose licence still binds."""
    return read_json(folder / "metrics.json").get("base_model") if (folder / "metrics.json").is_file() else None


def _check_classes(clips: Clips) -> None:
    present = np.array(clips.labels)[clips.class_counts > 0]
    if len(present) < (1 if clips.multi_label else 2):
        raise SpectroError(
            f"Training needs clips of at least two classes, and has only: {listing(present) or 'none'}. "
            "Check --label_column and the split."
        )
