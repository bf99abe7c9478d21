"""From a source and a run's settings to an `Experiment`."""

import copy
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from transformers import PreTrainedModel

from ..console import say
from ..data.clips import Clips
from ..data.features.featurize import feature_extractor_of, with_features
from ..data.features.fitting import fit_statistics, print_bandwidth_notice, survey
from ..data.options import DataOptions
from ..data.sources.loading import Source
from ..data.sources.opening import open_clips, print_usage
from ..data.splitting.leakage import SPLIT_FILE, drop_leaked_test_clips
from ..data.splitting.splits import Split, make_split
from ..errors import SpectroError, join_names
from ..evaluation.decision import Decision
from ..files import write_json
from ..frontends.front_end import FrontEnd
from ..frontends.log_mel_settings import choose_tutorial
from ..frontends.registry import load_front_end, saved_settings
from ..frontends.survey import ClipSurvey
from ..models.checkpoint_format import CONFIG_KEY
from ..models.family import ModelFamily
from ..models.loading import quiet_transformers
from ..models.options import ClassicOptions
from ..models.registry import open_family
from ..options import options_of
from ..training.arguments import SpectroTrainingArguments
from ..training.cropping import adapt_to_brief_sounds
from ..training.experiment import Experiment
from ..training.resuming import resumes_looped_run, with_resumed_settings
from ..training.runtime import mention_idle_gpus, reclaim_cores


def prepare_experiment(
    family: ModelFamily, source: Source | None, args: SpectroTrainingArguments, front_end: FrontEnd | None = None
) -> Experiment:
    """Read, split and featurise a source. A given front end is used in place of one chosen from the data."""
    clips = open_training_clips(source, args)
    # Duplicates are known only after decoding, so the settings come from the split as it stands without them.
    training = split_for(clips, args).train
    given = front_end or feature_extractor_of(source)
    front_end = with_resumed_settings(given, args) if given else front_end_for(family, lambda: survey(training), args)
    args.check_augmentations(front_end, family.recipe)
    split = split_for(featurized(print_usage(clips), front_end, args), args)
    return experiment_on(split, family, front_end, args)


def experiment_on(split: Split, family: ModelFamily, front_end: FrontEnd, args: SpectroTrainingArguments) -> Experiment:
    """Fit a copy of the front end to a featurised split, and resolve the settings."""
    if family.is_pretrained:
        split = drop_leaked_test_clips(split, family.name)
    _check_classes(split.train)
    _print_split(split)
    fit_statistics(front_end := copy.deepcopy(front_end), split.train)
    recipe = args.recipe_for(adapt_to_brief_sounds(family.recipe_for(front_end), front_end, split.train))
    decision = Decision.planned(args, split)
    return Experiment(family, split, front_end, recipe, args.resolved(recipe, split), decision, args.keeps_checkpoints)


def family_for(args: SpectroTrainingArguments) -> ModelFamily:
    """The family of `args.model`, after refusing the flags that cannot apply to it."""
    reclaim_cores(args)
    mention_idle_gpus(args)
    args.check_probe()
    family = open_family(
        args.model,
        as_ast=args.architecture == "ast",
        as_readout=args.is_probe,
        frozen=args.freeze_backbone,
        classic=options_of(args, ClassicOptions),
    )
    if family.is_pretrained and resumes_looped_run(args):
        family.use_first_release_defaults()
    if args.recipe == "tutorial" and not family.takes_any_image:
        raise SpectroError(f"--recipe tutorial is for image backbones, and {family.public_name} has its own features.")
    if args.freeze_backbone and not family.is_pretrained:
        raise SpectroError(f"{args.model} has no pretrained backbone to freeze. Leave out --freeze_backbone.")
    if args.crop_share not in (None, 1) and family.recipe.crop_share == 1 and family.packaging is not None:
        raise SpectroError(
            f"--crop_share is for convolutional backbones, and {family.public_name} takes one size only."
        )
    return family


def front_end_for(
    family: ModelFamily, surveys: Callable[[], list[ClipSurvey]], args: SpectroTrainingArguments
) -> FrontEnd:
    if args.freeze_backbone and hasattr(family.config, CONFIG_KEY):
        # A frozen backbone cannot adapt, so it must get the features that it was trained on.
        args.refuse_features(f"--freeze_backbone on {family.name}")
        front_end = load_front_end(family.name)
        front_end.keeps_statistics = True
        say(f"The frozen model keeps its own features, and hears nothing above {front_end.f_max:.0f} Hz.")
        print_bandwidth_notice(front_end, surveys())
        return front_end
    found = surveys()
    # 0.1.0 never limited the band.
    offered = [replace(clip, shared_hertz=None) for clip in found] if resumes_looped_run(args) else found
    if args.recipe == "tutorial":
        front_end = choose_tutorial(offered, args, num_channels=family.num_channels)
    else:
        front_end = family.choose_front_end(offered, args)
    print_bandwidth_notice(front_end, found)
    return with_resumed_settings(front_end, args)


def open_training_clips(source: Source | None, options: DataOptions) -> Clips:
    if source is None:
        raise SpectroError("No dataset was given. Pass --dataset with a folder, a label table or a Hub id.")
    clips = open_clips(source, options)
    _check_classes(clips)
    return clips


def featurized(clips: Clips, front_end: FrontEnd, options: DataOptions) -> Clips:
    say(f"Features: {front_end.describe()}")
    return with_features(clips, front_end, options)


def split_for(clips: Clips, args: SpectroTrainingArguments) -> Split:
    # 0.1.0 validated on multi-label data of any size, and a run that it began must keep its split.
    keeps_old_split = clips.task.wants_validation(sys.maxsize) and resumes_looped_run(args)
    split = make_split(clips, args, needs_validation=args.needs_validation or keeps_old_split)
    if args.needs_validation and not len(split.validation):
        raise SpectroError(
            "Evaluating during training, or choosing an --operating_point, needs a validation split: test data must "
            "not be used for model selection. Pass --validation_fold or a --validation_size above 0."
        )
    return split


def as_one_source(dataset: Source | None, held_out: Source | None) -> Source | None:
    """`train_dataset` and `eval_dataset`, as a dataset with its own test split."""
    if held_out is None:
        return dataset
    if isinstance(dataset, str | Mapping) or isinstance(held_out, str | Mapping):
        raise SpectroError("With eval_dataset, both it and train_dataset must be a `Dataset`.")
    return {"train": dataset, "test": held_out}


def saved_copy(model: PreTrainedModel, scratch: Path) -> str:
    """A loaded model as a folder, with what its own folder says of its features, clips and backbone."""
    origin = model.name_or_path
    with quiet_transformers():
        model.save_pretrained(folder := scratch / (Path(origin).resolve().name if origin else type(model).__name__))
    if origin and (features := saved_settings(origin)):
        write_json(folder / "preprocessor_config.json", features)
    for name in ("metrics.json", SPLIT_FILE):
        if origin and Path(origin, name).is_file():
            shutil.copyfile(Path(origin, name), folder / name)
    return str(folder)


def _print_split(split: Split) -> None:
    train = split.train
    sizes = ", ".join(f"{len(part)} {name}" for name, part in split.parts.items() if len(part))
    say(f"Clips: {sizes}, in {len(train.labels)} {train.task.class_noun}. Split: {split.local_description}.")
    if untrained := [label for label, count in zip(train.labels, train.class_counts) if not count]:
        say(f"No training clip has the label {join_names(untrained)}, so the model cannot learn it.")


def _check_classes(clips: Clips) -> None:
    present = np.array(clips.labels)[clips.class_counts > 0]
    if len(present) < (2 if clips.task.classes_exclude_each_other else 1):
        raise SpectroError(
            f"Training needs clips of at least two classes, and has only: {join_names(present) or 'none'}. "
            "Check --label_column and the split."
        )
