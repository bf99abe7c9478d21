"""The Trainer."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import (
    EarlyStoppingCallback,
    EvalPrediction,
    PreTrainedModel,
    PrinterCallback,
    ProgressCallback,
    Trainer,
    set_seed,
)

from ..console import say
from ..data.featurize import with_features
from ..data.loading import Source
from ..data.opening import in_model_order, open_clips
from ..data.sources.streaming import ShardAudio
from ..data.splits import Split
from ..errors import SpectroError, listing
from ..evaluation.metrics import compute_metrics
from ..evaluation.results import Results
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..files import stable_hash
from ..hub.push import check_can_push, push_model
from ..hub.widget import check_widget_audio
from ..inference.scores import probabilities
from ..memory import reusing_memory
from ..models.backbone import head_of
from ..models.loading import quiet_transformers
from ..models.registry import open_model
from ..models.shallow import Shallow
from ..output.folder import OutputFolder, model_files
from .arguments import SpectroTrainingArguments
from .augmentation import Augmenter
from .batches import ClipBatches, EpochSampler, already_collated, training_batches
from .checkpoints import begin_checkpoint, check_checkpoints, remove_checkpoints
from .cropping import keeping_counts
from .deciding import Decision
from .head_only import EmbeddedBatches, skipping_backbone
from .outputs import run_folder, write_run
from .preparation import as_one_source, fitted_to, prepare_split, run_facts, saved_copy, unheard_by
from .quick_layers import quick_layers
from .resuming import MODEL_COPY_PREFIX, ResumePoints, intervals_of, named_checkpoint, run_identity, starting_point
from .runtime import TrainingProgress, reclaim_cores
from .tuning import check_tuning, prepare_for_tuning, recipe_optimizer, scale_rate


class SpectroTrainer(Trainer):
    """Fine-tunes a backbone on labelled audio: `SpectroTrainer(model_id, args, dataset=...)`, `train`, `save_model`.

    Args:
        model: A Hub id, a folder or a loaded model; by default `args.model`. It gets a new head.
        args: The run's settings.
        dataset: Anything that `load_audio_dataset` or `featurize` takes or gives; by default `args.dataset`.
            It is split as `args` says.
        train_dataset: Another name for `dataset`.
        eval_dataset: A test split of your own.
        processing_class: An extractor to use in place of one chosen from the data. Its statistics are fitted anew.
        **trainer_options: Passed to `Trainer`, such as `callbacks`.
    """

    args: SpectroTrainingArguments
    train_dataset: ClipBatches
    eval_dataset: ClipBatches

    def __init__(
        self,
        model: str | os.PathLike | PreTrainedModel | None = None,
        args: SpectroTrainingArguments | None = None,
        *,
        dataset: Source | Split | None = None,
        train_dataset: Source | None = None,
        eval_dataset: Source | None = None,
        processing_class: SpectrogramFeatureExtractor | None = None,
        **trainer_options: Any,
    ) -> None:
        if not isinstance(args := args or SpectroTrainingArguments(), SpectroTrainingArguments):
            raise SpectroError(
                "SpectroTrainer takes SpectroTrainingArguments, which has every TrainingArguments field."
            )
        origin = None
        if isinstance(model, PreTrainedModel):
            origin = model.name_or_path
            self._model_copy = tempfile.TemporaryDirectory(prefix=MODEL_COPY_PREFIX)
            model = saved_copy(model, Path(self._model_copy.name))
        if misplaced := [name for name in trainer_options if name in vars(args)]:
            raise SpectroError(f"Give {listing(misplaced)} to SpectroTrainingArguments, not to SpectroTrainer.")
        args, source = args.given(model, train_dataset if dataset is None else dataset)
        self._output = run_folder(args.output_dir, args, model=origin)
        self._starting_files = [*model_files(args.model), *model_files(origin)]
        with self._holding_output():
            _check_before_training(args)
            self._set_up(args, source, eval_dataset, processing_class, origin, trainer_options)

    @contextmanager
    def _holding_output(self) -> Iterator[None]:
        """The output folder stays locked from the first step until the model is saved, or a step fails."""
        self._output.__enter__()
        try:
            yield
        except BaseException:
            self._output.release()
            raise

    def _set_up(
        self,
        args: SpectroTrainingArguments,
        source: Any,
        eval_dataset: Source | None,
        processing_class: SpectrogramFeatureExtractor | None,
        origin: str | None,
        trainer_options: dict[str, Any],
    ) -> None:
        resumed = named_checkpoint(args.resume_from_checkpoint)
        check_checkpoints(Path(args.output_dir), model=self._starting_files, resumed=resumed)
        reclaim_cores(args)
        if isinstance(backbone := open_model(args.model, args), Shallow):
            raise SpectroError(f"{args.model} could be saved only as a pickle. Score it with `compare` or `cv`.")
        self.backbone = backbone
        if origin is not None:
            backbone.origin = origin
        check_tuning(backbone, args)
        if isinstance(source, Split):
            self.split, extractor = source, processing_class
        else:
            self.split, extractor = prepare_split(
                as_one_source(source, eval_dataset), args, self.backbone, processing_class
            )
        assert extractor is not None
        self.split = unheard_by(args.model, self.split, is_shared=isinstance(source, Split))
        extractor = fitted_to(extractor, self.split)
        self.multi_label = self.split.train.multi_label
        self.decision, self._train_seconds = Decision.planned(args, self.split), 0.0
        self._keeps_checkpoints, self._saved_to = args.keeps_checkpoints, dict[Path, OutputFolder]()
        patches = max(math.prod(extractor.image_size) // backbone.patch_size**2, 1)
        recipe = args.recipe_for(keeping_counts(backbone.recipe, extractor, self.split.train))
        args = args.resolved(recipe, self.split, patches=patches)
        trainer_options.setdefault("optimizer_cls_and_kwargs", recipe_optimizer(recipe, args))
        set_seed(args.seed)
        on_cpu = args.device.type == "cpu"
        super().__init__(
            model=backbone.build(extractor, self.split.train, on_cpu=on_cpu, zero_head=recipe.zero_head),
            args=args,
            train_dataset=ClipBatches(self.split.train),
            eval_dataset=ClipBatches(self.split.validation if len(self.split.validation) else self.split.test),
            processing_class=extractor,
            **{"data_collator": already_collated, "compute_metrics": self._metrics, **trainer_options},
        )
        self.model_accepts_loss_kwargs = False
        self.augmenter = Augmenter(extractor, args, args.device, multi_label=self.multi_label)
        prepare_for_tuning(self.model, backbone, args)
        self._set_up_callbacks()

    def _set_up_callbacks(self) -> None:
        self._identity = run_identity(self.args, self.split, self.backbone.fingerprint)
        self._hits = torch.zeros(2, device=self.args.device)
        self._batches_seen = (-1, 0)
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        self.add_callback(TrainingProgress)
        self._resume_points = ResumePoints(self._identity, self.accelerator, timed=not self._keeps_checkpoints)
        self.add_callback(self._resume_points)
        if self.args.early_stopping_patience:
            self.add_callback(EarlyStoppingCallback(self.args.early_stopping_patience))

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        """Train, from where the same run was killed if it was, then calibrate on the validation split."""
        asked = self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        points = self._resume_points
        points.named = named_checkpoint(asked)
        with self._holding_output():
            check_checkpoints(self._output.path, model=self._starting_files, resumed=points.named)
            resume = starting_point(self.args, self._identity, asked)
            points.start_clock(resume)  # The Trainer's own misses the embedding, and what a killed run did.
            with reusing_memory(), self._feeding(), intervals_of(resume, self.args), points.rotating(self.args):
                output = super().train(resume, **options)
                self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
        self._train_seconds = self._resume_points.seconds_trained
        # Each process has its own batch-norm statistics, and scores must be those of the saved ones.
        for buffer in self.model.buffers():
            broadcast(buffer)
        if len(validation := self.split.validation):
            self.decision.fit_head(head_of(self.model), self._logits(validation), validation)
        self.__dict__.pop("results", None)
        return output

    @contextmanager
    def _feeding(self) -> Iterator[None]:
        """The quickest form of the clips, and a model that takes it, for as long as training lasts."""
        split, extractor, plain = self.split, self.processing_class, (self.train_dataset, self.eval_dataset)
        try:
            if self.args.freeze_backbone:
                self.train_dataset = EmbeddedBatches(split.train, self.model, extractor, self.accelerator)
                if len(split.validation):
                    self.eval_dataset = EmbeddedBatches(split.validation, self.model, extractor, self.accelerator)
                with skipping_backbone(self.model, multi_label=self.multi_label):
                    yield
            else:
                self.train_dataset = training_batches(split.train, extractor, self.args.device)
                with quick_layers(self.model, self.args.device):
                    yield
        finally:
            self.train_dataset, self.eval_dataset = plain

    def get_train_dataloader(self) -> DataLoader:
        clips, args = self.split.train, self.args
        if not args.balance_classes and not isinstance(clips.audio, ShardAudio):
            return super().get_train_dataloader()
        seed = args.seed if args.data_seed is None else args.data_seed
        sampler = EpochSampler(clips, balanced=bool(args.balance_classes), seed=seed)
        batching = {"batch_size": args.train_batch_size, "drop_last": args.dataloader_drop_last}
        return self._loader(self.train_dataset, sampler=sampler, **batching)

    def create_optimizer(self, *model: Any, **options: Any) -> torch.optim.Optimizer:
        """The stock optimiser, with the head, and each member of an ensemble, at its own rate."""
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(*model, **options)
        if is_new:
            head = {head_of(self.model): self.args.head_lr_multiplier or 0}
            for part, multiplier in (head | self.backbone.rate_multipliers(self.model)).items():
                scale_rate(optimizer, part, multiplier)
        return optimizer

    def training_step(self, model: nn.Module, inputs: dict[str, Tensor], *more: Any, **options: Any) -> Tensor:
        # Each batch has its own seed, so a resumed run draws what the killed one would have.
        step, batch = self._batches_seen
        self._batches_seen = (self.state.global_step, batch + 1 if step == self.state.global_step else 0)
        torch.manual_seed(int(stable_hash(self.args.seed, self._batches_seen, self.args.process_index)[:15], 16))
        return super().training_step(model, inputs, *more, **options)

    def compute_loss(self, model: nn.Module, inputs: dict[str, Tensor], return_outputs: bool = False, **_: Any) -> Any:
        targets = self._as_rows(inputs["labels"])
        if "embeddings" in inputs:
            outputs = model(**inputs)
        else:
            frames, lengths = self.train_dataset.frames_of(inputs)
            image, targets = self.augmenter(frames, lengths, targets, inputs.get("clip"))
            outputs = model(image.contiguous(memory_format=torch.channels_last) if image.ndim == 4 else image)
        if not self.multi_label:
            self._hits[0] += (outputs.logits.argmax(1) == inputs["labels"]).sum()
            self._hits[1] += len(targets)
        # Members that shared one loss would lean on each other, and lose what makes them worth averaging.
        each = outputs.get("member_logits", [outputs.logits])
        loss = sum(self._loss(logits, targets) for logits in each) / len(each)
        return (loss, outputs) if return_outputs else loss

    @torch.no_grad()
    def prediction_step(self, model: nn.Module, inputs: dict[str, Tensor], prediction_loss_only: bool, **_: Any) -> Any:
        """Whole clips. Outside training it is in float32, as prediction is, which takes the class's own forward."""
        inputs = {name: values.to(self.args.device) for name, values in inputs.items()}
        if "embeddings" in inputs:
            logits = self.model(**inputs).logits
        else:
            is_quick = self.is_in_train and not self.args.freeze_backbone
            forward = self.model if is_quick else partial(type(self.model).forward, self.model)
            logits = self.processing_class.clip_logits(
                lambda image: forward(image).logits, inputs["frames"], inputs["lengths"], multi_label=self.multi_label
            )
        return self._loss(logits, self._as_rows(inputs["labels"])), logits, inputs["labels"].long()

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        return self.get_test_dataloader(self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader:
        """Every clip, even with `dataloader_drop_last`."""
        return self._loader(self._as_batches(test_dataset), batch_size=self.args.eval_batch_size)

    def _loader(self, batches: ClipBatches, **order: Any) -> DataLoader:
        workers = {"num_workers": self.args.dataloader_num_workers, "pin_memory": self.args.dataloader_pin_memory}
        return self.accelerator.prepare(DataLoader(batches, collate_fn=already_collated, **workers, **order))

    def log(self, logs: dict[str, float], *more: Any, **options: Any) -> None:
        if "loss" in logs and not self.multi_label:
            logs["accuracy"] = float(self._hits[0] / self._hits[1].clamp(min=1))
            self._hits.zero_()
        super().log(logs, *more, **options)

    @property
    def thresholds(self) -> np.ndarray | None:
        return self.decision.thresholds

    @property
    def temperature(self) -> float:
        return self.decision.temperature

    @cached_property
    def results(self) -> Results:
        """The scores on the test split; `results.metrics` is what metrics.json holds."""
        scores = probabilities(self._logits(self.split.test), multi_label=self.multi_label)
        is_best = self.args.load_best_model_at_end and self.state.best_model_checkpoint
        facts = {
            **run_facts(self.args, self.backbone, self.split),
            "weights": "the step that did best on validation" if is_best else "the last step",
            "temperature": self.temperature,
            **self.decision.facts,
            "parameters": self.model.num_parameters(),
            "train_seconds": round(self._train_seconds, 1),
        }
        return Results.on_test(self.split, scores, self.thresholds, facts)

    def save_model(self, output_dir: str | os.PathLike | None = None, _internal_call: bool = False) -> None:
        """Write the model with its card, metrics, predictions and report, and push it if `args.push_to_hub`."""
        if not _internal_call:
            self._write_run(Path(output_dir or self.args.output_dir))
            if self.args.push_to_hub:
                self.push_to_hub()
        elif self.args.should_save:
            begin_checkpoint(Path(str(output_dir)))
            # The Trainer resumes by `load_state_dict`, which would silently skip weights saved under older names.
            with quiet_transformers():
                self.model.save_pretrained(output_dir, save_original_format=False)
            self.processing_class.save_pretrained(output_dir)

    def init_hf_repo(self, *_: Any, **__: Any) -> None:
        """The repo is made by the upload, so a run that fails leaves no empty one."""

    def push_to_hub(
        self, commit_message: str | None = None, token: str | None = None, revision: str | None = None
    ) -> str | None:
        """Upload what `spectro-hf push` would, saving it first if need be. New repos are private by default."""
        args, folder = self.args, Path(self.args.output_dir)
        if folder.resolve() not in self._saved_to or "results" not in vars(self):
            self._write_run(folder)
        if not self.is_world_process_zero():
            return None
        address = push_model(
            folder,
            _repo_id(args),
            private=args.hub_private_repo is not False,
            token=token or args.hub_token,
            revision=revision or args.hub_revision,
            commit_message=commit_message,
        )
        say(f"Pushed to {address}")
        return address

    def _write_run(self, path: Path) -> None:
        is_output_dir = path.resolve() == self._output.path.resolve()
        folder = self._output if is_output_dir else run_folder(path, self.args, model=self.backbone.origin)
        with self._saved_to.get(path.resolve(), folder) as folder:
            if not np.isfinite(self.results.scores).all():  # Every process takes part in scoring.
                raise SpectroError("Training diverged: the model's scores are not numbers. Lower --learning_rate.")
            self.accelerator.wait_for_everyone()
            if self.args.should_save:
                write_run(folder, self)
                if not self._keeps_checkpoints:
                    remove_checkpoints(self._output.path, keep=[self._resume_points.named])
        self._output.release()
        folder.overwrite = True  # A run may bring its own results up to date.
        self._saved_to[path.resolve()] = folder
        self.accelerator.wait_for_everyone()

    def _logits(self, clips: Any) -> np.ndarray:
        if not len(clips):
            return np.zeros((0, len(clips.labels)))
        metrics, self.compute_metrics = self.compute_metrics, None  # type: ignore[has-type]
        try:
            return self.predict(ClipBatches(clips)).predictions
        finally:
            self.compute_metrics = metrics

    def _as_batches(self, source: Any) -> ClipBatches:
        if isinstance(source, ClipBatches):
            return source
        clips = in_model_order(open_clips(source, self.args), self.split.train.labels, multi_label=self.multi_label)
        return ClipBatches(with_features(clips, self.processing_class, self.args))

    def _as_rows(self, labels: Tensor) -> Tensor:
        return (labels if self.multi_label else nn.functional.one_hot(labels, len(self.split.train.labels))).float()

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.multi_label:
            # Summed over classes, so that the gradient does not shrink as classes are added.
            return nn.functional.binary_cross_entropy_with_logits(logits.float(), targets) * targets.shape[1]
        smoothing = self.args.label_smoothing_factor or 0.0
        return nn.functional.cross_entropy(logits.float(), targets, label_smoothing=smoothing)

    def _metrics(self, output: EvalPrediction) -> dict[str, float]:
        scores = probabilities(np.nan_to_num(output.predictions), multi_label=self.multi_label)
        return compute_metrics(scores, output.label_ids, self.thresholds)


def _repo_id(args: SpectroTrainingArguments) -> str:
    return args.hub_model_id or Path(args.output_dir).resolve().name


def _check_before_training(args: SpectroTrainingArguments) -> None:
    check_widget_audio(args.widget_audio or [])
    if args.push_to_hub:
        check_can_push(_repo_id(args), args.hub_token)
