"""Everything that a finished run leaves in its output folder."""

import os
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import yaml

from ..data.fitting import quiet_level
from ..data.heard import SPLIT_FILE, split_table
from ..data.synthetic import SYNTHETIC
from ..evaluation.report import RESULT_FILES, write_results
from ..files import write_csv
from ..hub.card import CARD_FILES, write_card
from ..hub.checkpoint import MODEL_FILES, write_model
from ..hub.widget import add_widget
from ..inference.classifier import SoundClassifier
from ..inference.torch_engine import TorchEngine
from ..models.backbone import Backbone
from ..output.folder import OutputFolder, model_files
from .arguments import SpectroTrainingArguments
from .augmentation import AugmentationOptions

if TYPE_CHECKING:
    from .trainer import SpectroTrainer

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
    values = args.to_dict()
    if args.max_steps > 0:  # It overrules the epochs.
        values["num_train_epochs"] = None
    return {name: values[name] for name in PUBLIC_SETTINGS if values[name] not in (None, -1)}


def write_run(folder: OutputFolder, trainer: "SpectroTrainer") -> None:
    """Write the `OUTPUT_FILES`. A model that is already there stays whole until all of them are ready."""
    args, split, extractor, results = trainer.args, trainer.split, trainer.processing_class, trainer.results
    name, settings = args.hub_model_id or folder.path.resolve().name, public_settings(args)
    dataset_id = str(args.dataset) if _is_hub_id(args.dataset) else None
    with folder.staged() as stage:
        write_model(
            stage,
            trainer.model,
            extractor,
            thresholds=None if results.thresholds is None else results.thresholds.tolist(),
            steady_db=quiet_level(split.train),
            class_frequencies=split.train.class_frequencies.round(6).tolist(),
            **{key: results.metrics[key] for key in trainer.decision.facts},
        )
        title = f"{name}: {results.metrics['model']} on {results.metrics['dataset']}"
        engine = TorchEngine(trainer.model, extractor)
        sections = {"history": trainer.state.log_history, "settings": settings, "engine": engine}
        write_results(stage, results, extractor, title=title, **sections)
        shown = {"model": trainer.model, "extractor": extractor, "split": split, "results": results}
        write_card(stage, model_id=name, settings=settings, dataset_id=dataset_id, license=args.license, **shown)
        if args.widget_audio:
            add_widget(stage, stage / "README.md", SoundClassifier(engine), args.widget_audio)
        write_csv(stage / SPLIT_FILE, split_table(split, args.model))
        (stage / SETTINGS_FILE).write_text(_settings_yaml(args, trainer.backbone), encoding="utf-8")


def _is_hub_id(dataset: object) -> bool:
    return isinstance(dataset, str) and dataset != SYNTHETIC and not os.path.exists(os.path.expanduser(dataset))


def _settings_yaml(args: SpectroTrainingArguments, backbone: Backbone) -> str:
    """Enough to repeat the run with --config, even after the defaults change."""
    # With no origin, --config must ask for a --model, and not train the default one unasked.
    args = args.changed(model=backbone.origin or backbone.public_name)
    settings = {"model": args.model, **args.non_default(), **public_settings(args)}
    for name in ("output_dir", "push_to_hub", "resume_from_checkpoint"):
        settings.pop(name, None)
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
