"""Everything that a finished run leaves in its output folder."""

import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..data.features.fitting import quiet_level
from ..data.sources.synthetic import SYNTHETIC
from ..data.splitting.leakage import SPLIT_FILE, split_table
from ..errors import SpectroError
from ..evaluation.results import Results
from ..files import write_csv
from ..hub.checkpoint import MODEL_FILES, requirements, write_model
from ..hub.widget import add_widget
from ..inference.classifier import SoundClassifier
from ..inference.torch_engine import TorchEngine
from ..models.family import ModelFamily
from ..models.registry import family_of
from ..output.folder import OutputFolder, model_files
from ..reports.card import CARD_FILES, write_card
from ..reports.report import RESULT_FILES, render_report, skipped_on_failure, write_results
from ..training.arguments import SpectroTrainingArguments
from ..training.augmentation import AugmentationOptions
from ..training.checkpoints import remove_checkpoints
from ..training.experiment import TrainedModel

SETTINGS_FILE = "training_config.yaml"
OUTPUT_FILES = (*MODEL_FILES, *CARD_FILES, *RESULT_FILES, SETTINGS_FILE, SPLIT_FILE)
# A card shows these and no others, so that no path or token can reach it.
PUBLIC_SETTINGS = (
    *("recipe", "num_train_epochs", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps", "optim"),
    *("learning_rate", "head_lr_multiplier", "lr_scheduler_type", "warmup_steps", "weight_decay"),
    *("label_smoothing_factor", "freeze_backbone", "frozen_share", "patch_keep", "balance_classes"),
    *("operating_point", "positive_class"),
    *(entry.name for entry in fields(AugmentationOptions)),
    *("bf16", "fp16", "seed", "split_seed"),
)


def run_folder(path: str | os.PathLike, args: SpectroTrainingArguments, *, model: object = None) -> OutputFolder:
    """Where a trained model goes. `model` is where a loaded one came from."""
    inputs = [*args.input_files, *model_files(model)]
    return OutputFolder(
        path, "train", OUTPUT_FILES, last="config.json", overwrite=args.overwrite_output_dir, inputs=inputs
    )


def public_settings(args: SpectroTrainingArguments) -> dict[str, Any]:
    values = args.acting_values()
    if args.max_steps > 0:  # It overrules the epochs.
        values["num_train_epochs"] = None
    if args.is_probe:  # The recipe freezes its encoders without the flag.
        values["freeze_backbone"] = None
    return {name: values[name] for name in PUBLIC_SETTINGS if values.get(name) not in (None, -1)}


def save_run(folder: OutputFolder, trained: TrainedModel, results: Results) -> None:
    """Write the `OUTPUT_FILES` from one process, and remove the resume points."""
    args = trained.experiment.args
    if not np.isfinite(results.scores).all():
        raise SpectroError("Training diverged: the model's scores are not numbers. Lower --learning_rate.")
    args.distributed_state.wait_for_everyone()
    if args.should_save:
        with folder.staged() as stage:  # A model that is already there stays whole until all files are ready.
            _write_run(stage, trained, results, name=args.hub_model_id or folder.path.resolve().name)
        if not trained.experiment.keeps_checkpoints:
            remove_checkpoints(Path(args.output_dir), keep=[trained.resumed_from])
    args.distributed_state.wait_for_everyone()


def _write_run(folder: Path, trained: TrainedModel, results: Results, *, name: str) -> None:
    args, split, front_end = trained.experiment.args, trained.experiment.split, trained.experiment.front_end
    settings, metrics = public_settings(args), results.metrics
    recorded: dict[str, Any] = {
        "thresholds": None if results.thresholds is None else results.thresholds.tolist(),
        "steady_db": quiet_level(split.train),
        "class_frequencies": split.train.class_frequencies.round(6).tolist(),
        **{key: metrics[key] for key in ("positive_class", "operating_point") if key in metrics},
    }
    write_model(folder, trained.model, family_of(args.model, trained.model.config), front_end, recorded)
    engine = TorchEngine(trained.model, front_end)
    title = f"{name}: {metrics['model']} on {metrics['dataset']}"
    explainer = None if split.is_one_of_folds else engine  # Explanations can take longer than a probe's whole fold.
    report = partial(
        render_report, results, front_end, title=title, history=trained.history, settings=settings, engine=explainer
    )
    write_results(folder, results, report)
    with skipped_on_failure("The model card"):
        write_card(
            folder,
            model_id=name,
            model=trained.model,
            family=engine.family,
            requirements=requirements(engine.family, front_end),
            front_end=front_end,
            split=split,
            results=results,
            settings=settings,
            dataset_id=str(args.dataset) if _is_hub_id(args.dataset) else None,
            license=args.license,
        )
        if args.widget_audio:
            add_widget(folder, folder / "README.md", SoundClassifier(engine), args.widget_audio)
    write_csv(folder / SPLIT_FILE, split_table(split, args.model))
    (folder / SETTINGS_FILE).write_text(_settings_yaml(args, trained.experiment.family), encoding="utf-8")


def _is_hub_id(dataset: object) -> bool:
    return isinstance(dataset, str) and dataset != SYNTHETIC and not os.path.exists(os.path.expanduser(dataset))


def _settings_yaml(args: SpectroTrainingArguments, family: ModelFamily) -> str:
    """Enough to repeat the run with --config, even after the defaults change."""
    # With no origin, --config must ask for a --model, and not train the default one unasked.
    args = args.updated(model=family.origin or family.public_name)
    settings = {"model": args.model, **args.non_default(), **public_settings(args)}
    for name in ("output_dir", "push_to_hub", "resume_from_checkpoint"):
        settings.pop(name, None)
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
