"""The Trainer. It only trains; `runs` prepares what it takes, and calibrates, tests and writes what it gives."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import EarlyStoppingCallback, EvalPrediction, PrinterCallback, ProgressCallback, Trainer, set_seed
from transformers.modeling_outputs import ImageClassifierOutput
from transformers.trainer_utils import TrainOutput

from ..data.features.featurize import with_features
from ..data.sources.opening import in_model_order, open_clips
from ..data.sources.streaming import ShardAudio
from ..evaluation.metrics import compute_metrics
from ..files import stable_hash
from ..inference.torch_engine import TorchEngine
from ..memory import reusing_memory
from ..models.family import in_image_layout
from ..models.hardware import image_layout
from ..models.loading import quiet_transformers
from .arguments import SpectroTrainingArguments
from .augmentation import Augmenter
from .batches import ClipBatches, EpochSampler, already_collated, training_batches
from .checkpoints import begin_checkpoint, check_checkpoints
from .closed_form import fit_head
from .experiment import Experiment, TrainedModel, starting_files
from .head_only import EmbeddedBatches
from .kernels.mode import FastCpuKernels
from .resuming import ResumePoints, checkpoint_to_resume, intervals_of, named_checkpoint, run_identity
from .runtime import TrainingProgress
from .tuning import prepare_for_tuning, recipe_optimizer, scale_rate


class ExperimentTrainer(Trainer):
    args: SpectroTrainingArguments
    train_dataset: ClipBatches
    eval_dataset: ClipBatches

    def __init__(self, experiment: Experiment, **trainer_options: Any) -> None:
        args, family, split, front_end = experiment.args, experiment.family, experiment.split, experiment.front_end
        self.experiment, self.split, self.task, self.decision = experiment, split, experiment.task, experiment.decision
        set_seed(args.seed)
        on_cpu = args.device.type == "cpu"
        defaults = {
            "data_collator": already_collated,
            "compute_metrics": self._metrics,
            "optimizer_cls_and_kwargs": recipe_optimizer(experiment.recipe, args),
        }
        model = family.build(front_end, split.train, on_cpu=on_cpu, zero_head=experiment.recipe.zero_head)
        model.to(memory_format=image_layout(args.device))
        if not args.closed_form:
            family.fit_statistics(model, front_end, split.train)
        super().__init__(
            model=model,
            args=args,
            train_dataset=ClipBatches(split.train),
            eval_dataset=ClipBatches(split.validation if len(split.validation) else split.test),
            processing_class=front_end,
            **defaults | trainer_options,
        )
        self.model_accepts_loss_kwargs = False
        self.head, self.engine = family.head(self.model), TorchEngine(self.model, front_end)
        self.augmenter = Augmenter(front_end, args, self.task, args.device)
        prepare_for_tuning(self.model, family, args)
        # A checkpointed block runs again in the backward pass, where it must use the same kernels.
        self._uses_fast_kernels = on_cpu and not args.torch_compile and not args.checkpoints_gradients
        self._hits, self._batches_seen, self._seconds = torch.zeros(2, device=args.device), (-1, 0), 0.0
        self._held_out_logits: np.ndarray | None = None
        self._set_up_callbacks()

    def _set_up_callbacks(self) -> None:
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        self.add_callback(TrainingProgress)
        identity = run_identity(self.args, self.split, self.experiment.family.fingerprint)
        self._resume_points = ResumePoints(identity, self.accelerator, timed=not self.experiment.keeps_checkpoints)
        self.add_callback(self._resume_points)
        if self.args.early_stopping_patience:
            self.add_callback(EarlyStoppingCallback(self.args.early_stopping_patience))

    @property
    def trained(self) -> TrainedModel:
        """The model as it stands, in float32."""
        model = self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
        is_best = bool(self.args.load_best_model_at_end and self.state.best_model_checkpoint)
        history, named = self.state.log_history, self._resume_points.named
        return TrainedModel(
            self.experiment, model.eval(), history, self._seconds, is_best, named, self._held_out_logits
        )

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        asked = self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        points = self._resume_points
        points.named = named_checkpoint(asked)
        check_checkpoints(
            Path(self.args.output_dir), model=starting_files(self.experiment.family), resumed=points.named
        )
        resume = checkpoint_to_resume(self.args, points.identity, asked)
        points.start_clock(resume)  # The Trainer's own misses the embedding, and what a killed run did.
        if self.args.closed_form:
            self._held_out_logits = fit_head(self.model, self.experiment)
            self._seconds = points.seconds_trained
            return TrainOutput(0, math.nan, {"train_runtime": self._seconds})
        with reusing_memory(), self._fast_batches(), intervals_of(resume, self.args), points.rotating(self.args):
            output = super().train(resume, **options)
        self._seconds = points.seconds_trained
        # Each process has its own batch-norm statistics, and scores must be those of the saved ones.
        for buffer in self.model.buffers():
            broadcast(buffer)
        return output

    @contextmanager
    def _fast_batches(self) -> Iterator[None]:
        """Embedded or device-resident clips, for as long as training lasts."""
        split, plain = self.split, (self.train_dataset, self.eval_dataset)
        try:
            if self.args.freeze_backbone:
                self.model.eval()
                self.train_dataset = EmbeddedBatches(split.train, self.engine, self.accelerator)
                if len(split.validation):
                    self.eval_dataset = EmbeddedBatches(split.validation, self.engine, self.accelerator)
            else:
                self.train_dataset = training_batches(split.train, self.processing_class, self.args.device)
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

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        return self.get_test_dataloader(self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader:
        """Every clip, even with `dataloader_drop_last`."""
        if not isinstance(test_dataset, ClipBatches):
            clips = in_model_order(open_clips(test_dataset, self.args), self.split.train.labels, self.task)
            test_dataset = ClipBatches(with_features(clips, self.processing_class, self.args))
        return self._loader(test_dataset, batch_size=self.args.eval_batch_size)

    def _loader(self, batches: ClipBatches, **order: Any) -> DataLoader:
        workers = {"num_workers": self.args.dataloader_num_workers, "pin_memory": self.args.dataloader_pin_memory}
        return self.accelerator.prepare(DataLoader(batches, collate_fn=already_collated, **workers, **order))

    def create_optimizer(self, *model: Any, **options: Any) -> torch.optim.Optimizer:
        """The stock optimiser, with the head, and each member of an ensemble, at its own rate."""
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(*model, **options)
        if is_new:
            others = self.experiment.family.rate_multipliers(self.model)
            for part, multiplier in {self.head: self.args.head_lr_multiplier or 0, **others}.items():
                scale_rate(optimizer, part, multiplier)
        return optimizer

    def training_step(self, model: nn.Module, inputs: dict[str, Tensor], *more: Any, **options: Any) -> Tensor:
        # Each batch has its own seed, so a resumed run draws what the killed one would have.
        step, batch = self._batches_seen
        self._batches_seen = (self.state.global_step, batch + 1 if step == self.state.global_step else 0)
        torch.manual_seed(int(stable_hash(self.args.seed, self._batches_seen, self.args.process_index)[:15], 16))
        loss = super().training_step(model, inputs, *more, **options)
        if "embeddings" in inputs and self.args.world_size > 1:
            for parameter in self.head.parameters():  # The head ran outside the wrapper that averages gradients.
                parameter.grad = self.accelerator.reduce(parameter.grad, "mean")
        return loss

    def compute_loss(self, model: nn.Module, inputs: dict[str, Tensor], return_outputs: bool = False, **_: Any) -> Any:
        targets = self.task.target_rows(inputs["labels"], len(self.split.train.labels))
        if "embeddings" in inputs:
            outputs = ImageClassifierOutput(logits=self._head_logits(inputs))
        else:
            frames, lengths = self.train_dataset.frames_of(inputs)
            augmented, targets = self.augmenter(frames, lengths, targets, inputs.get("clip"))
            with FastCpuKernels() if self._uses_fast_kernels else nullcontext():
                outputs = model(**in_image_layout(augmented))
        if self.task.classes_exclude_each_other:
            self._hits[0] += (outputs.logits.argmax(1) == inputs["labels"]).sum()
            self._hits[1] += len(targets)
        # With one shared loss, an ensemble's members would co-adapt and lose their diversity.
        each = outputs.get("member_logits", [outputs.logits])
        loss = sum(self._loss(logits, targets) for logits in each) / len(each)
        return (loss, outputs) if return_outputs else loss

    @torch.no_grad()
    def prediction_step(self, model: nn.Module, inputs: dict[str, Tensor], prediction_loss_only: bool, **_: Any) -> Any:
        """Whole clips. Outside training they are scored in float32, as in prediction."""
        inputs = {name: values.to(self.args.device) for name, values in inputs.items()}
        if not self.is_in_train:
            self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
        if "embeddings" in inputs:
            logits = self._head_logits(inputs)
        else:
            logits = self.engine.logits(inputs["frames"], inputs["lengths"])
        loss = self._loss(logits, self.task.target_rows(inputs["labels"], logits.shape[1]))
        return loss, logits, inputs["labels"].long()

    def log(self, logs: dict[str, float], *more: Any, **options: Any) -> None:
        if "loss" in logs and self._hits[1]:
            logs["accuracy"] = float(self._hits[0] / self._hits[1])
            self._hits.zero_()
        super().log(logs, *more, **options)

    def save_model(self, output_dir: str | os.PathLike | None = None, _internal_call: bool = False) -> None:
        """Write the weights and features of a checkpoint-N folder."""
        if self.args.should_save:
            begin_checkpoint(Path(str(output_dir)))
            # The Trainer resumes by `load_state_dict`, which would silently skip weights saved under older names.
            with quiet_transformers():
                self.model.save_pretrained(output_dir, save_original_format=False)
            self.processing_class.save_pretrained(output_dir)

    def init_hf_repo(self, *_: Any, **__: Any) -> None:
        """The repo is made by the upload, so a run that fails leaves no empty one."""

    def _head_logits(self, batch: dict[str, Tensor]) -> Tensor:
        return self.task.pool(self.head(batch["embeddings"]), batch["loudness"], batch["clip"], len(batch["labels"]))

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.task.losses(logits, targets, label_smoothing=self.args.label_smoothing_factor or 0.0).mean()

    def _metrics(self, output: EvalPrediction) -> dict[str, float]:
        scores = self.task.probabilities(np.nan_to_num(output.predictions))
        return compute_metrics(scores, output.label_ids, self.decision.thresholds)
