"""Several models on identical splits."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ..api import public
from ..console import say
from ..data.clips import Clips
from ..data.features.fitting import survey
from ..data.sources.loading import Source
from ..data.sources.opening import print_usage
from ..data.splitting.splits import Split, fold_names
from ..errors import SpectroError
from ..evaluation.results import Results
from ..files import read_json, write_json
from ..models.classic import classic_models
from ..output.folder import OutputFolder
from ..reports.leaderboard import LEADERBOARD_FILES, write_leaderboard
from ..training.arguments import SpectroTrainingArguments
from ..training.presets import PRESETS
from ..training.resuming import run_identity
from .cross_validation import claim_folder, folds_folder, run_folds
from .folds import check_decisions, fold_splits, pooled, safe_name, summarise
from .preparation import family_for, featurized, front_end_for, open_training_clips, split_for


@public
def compare(
    models: Sequence[str] | None = None, args: SpectroTrainingArguments | None = None, *, dataset: Source | None = None
) -> pd.DataFrame:
    """Train and test several models on the same splits. A second call skips what is done.

    Args:
        models: Classic names and backbone ids; by default every classic one and the recipe's.
        args: The settings of all runs.
        dataset: Anything that `load_audio_dataset` takes or gives; by default `args.dataset`.

    Returns:
        The leaderboard, best first. A model that failed has an `error`.

    Example:
        >>> compare(["svm", "cnn"], SpectroTrainingArguments("board"), dataset="clips")
    """
    args = args or SpectroTrainingArguments()
    args, source = args.with_inputs(PRESETS[args.recipe].model, dataset)
    if args.push_to_hub or args.world_size > 1:
        raise SpectroError("compare runs in one process and pushes nothing. Use `train` or `cv` for the winner.")
    if args.recipe == "tutorial" and not models:
        raise SpectroError("--recipe tutorial is for image backbones only. Name them with --models.")
    with folds_folder("compare", LEADERBOARD_FILES, args) as output:
        return _compare(list(dict.fromkeys(models or [*classic_models(), args.model])), source, args, output)


def _compare(names: list[str], source: Source, args: SpectroTrainingArguments, output: OutputFolder) -> pd.DataFrame:
    folder = output.path
    clips = open_training_clips(source, args)
    args = check_decisions(_splits(clips, args)[0], args)  # A wrong flag should not wait for the audio.
    splits, description = _splits(print_usage(clips).examined().readable(skip=args.skip_unreadable), args)
    identities = {fold: run_identity(args, split, None) for fold, split in splits.items()}
    is_own = claim_folder(
        output, identities, {folder / safe_name(name): args.updated(model=name) for name in names}, args
    )
    finished = folder / ".progress" / "models.json"
    earlier = read_json(finished) if is_own and finished.is_file() else []
    names = list(dict.fromkeys([*earlier, *names]))
    surveys = survey(next(iter(splits.values())).train if len(splits) == 1 else clips)

    def run(name: str) -> dict[str, Results]:
        settings = args.updated(model=name)
        if name.lower() in classic_models():  # They have nothing pretrained to freeze.
            settings = settings.updated(freeze_backbone=False, recipe="balanced" if settings.is_probe else args.recipe)
        family = family_for(settings)

        def with_features() -> tuple:
            front_end = front_end_for(family, lambda: surveys, settings)
            return front_end, _splits(featurized(clips, front_end, settings), settings)[0]

        return run_folds(family, splits, with_features, settings, folder / safe_name(name))

    outcomes: dict[str, tuple[Results, dict] | str] = {}
    for name in names:
        say(f"\n{name}")
        try:
            folds = run(name)
            outcomes[name] = pooled(folds, description), summarise(folds)
        except Exception as error:  # Whatever stops one model, the others' results still count.
            outcomes[name] = " ".join(str(error).split()) or type(error).__name__
            say(f"{name} failed: {outcomes[name]}")
        write_json(finished, [name for name in names if name in earlier or isinstance(outcomes.get(name), tuple)])
        with output.staged() as stage:
            table = write_leaderboard(stage, outcomes, description)
    return table


def _splits(clips: Clips, args: SpectroTrainingArguments) -> tuple[dict[str, Split], str]:
    """Every fold where there are folds, unless the flags or the dataset name one test split."""
    has_own_test = "split" in clips.table and (clips.table["split"] == "test").any()
    one_is_named = args.test_fold is not None or args.test_size is not None or has_own_test
    if args.folds or (fold_names(clips) and args.split == "auto" and not one_is_named):
        return fold_splits(clips, args)
    split = replace(split_for(clips, args), is_shared=True)
    if not len(split.test):
        raise SpectroError("compare needs test clips. Give a --test_size above 0.")
    return {str(args.test_fold or "test"): split}, split.description
