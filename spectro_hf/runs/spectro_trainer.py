"""`SpectroTrainer`: the steps of one run, behind the `Trainer` interface."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from ..api import public
from ..console import say
from ..data.sources.loading import Source
from ..errors import SpectroError, join_names
from ..evaluation.results import Results
from ..frontends.front_end import FrontEnd
from ..hub.push import check_can_push, push_model
from ..hub.widget import check_widget_audio
from ..output.folder import OutputFolder
from ..training.arguments import SpectroTrainingArguments
from ..training.checkpoints import check_checkpoints
from ..training.experiment import starting_files
from ..training.resuming import MODEL_COPY_PREFIX, named_checkpoint
from ..training.trainer import ExperimentTrainer
from .fit import calibrate, test
from .outputs import run_folder, save_run
from .preparation import as_one_source, family_for, prepare_experiment, saved_copy


class SpectroTrainer(ExperimentTrainer):
    """Fine-tunes a model on labelled audio. Creating it reads, splits and featurises the dataset.

    Args:
        model: A Hub id, a folder or a loaded model; by default `args.model`. It gets a new head.
        args: The run's settings.
        dataset: Anything that `load_audio_dataset` or `featurize` takes or gives; by default `args.dataset`.
            It is split as `args` says.
        train_dataset: Another name for `dataset`.
        eval_dataset: A test split of your own.
        processing_class: An extractor to use in place of one chosen from the data. Its statistics are fitted anew.
        **trainer_options: Passed to `Trainer`, such as `callbacks`.

    Example:
        >>> trainer = SpectroTrainer("microsoft/resnet-18", SpectroTrainingArguments("out"), dataset="clips")
        >>> trainer.train()
        >>> trainer.save_model()
    """

    @public
    def __init__(
        self,
        model: str | os.PathLike | PreTrainedModel | None = None,
        args: SpectroTrainingArguments | None = None,
        *,
        dataset: Source | None = None,
        train_dataset: Source | None = None,
        eval_dataset: Source | None = None,
        processing_class: FrontEnd | None = None,
        **trainer_options: Any,
    ) -> None:
        if not isinstance(args := args or SpectroTrainingArguments(), SpectroTrainingArguments):
            raise SpectroError(
                "SpectroTrainer takes SpectroTrainingArguments, which has every TrainingArguments field."
            )
        if misplaced := [name for name in trainer_options if name in vars(args)]:
            raise SpectroError(f"Give {join_names(misplaced)} to SpectroTrainingArguments, not to SpectroTrainer.")
        origin = None
        if isinstance(model, PreTrainedModel):
            origin, self._model_copy = model.name_or_path, tempfile.TemporaryDirectory(prefix=MODEL_COPY_PREFIX)
            model = saved_copy(model, Path(self._model_copy.name))
        args, source = args.with_inputs(model, train_dataset if dataset is None else dataset)
        self._output, self._saved_to = run_folder(args.output_dir, args, model=origin), dict[Path, OutputFolder]()
        with self._locked_output():
            check_widget_audio(args.widget_audio or [])
            if args.push_to_hub:
                check_can_push(args.repo_id, args.hub_token)
            family = family_for(args)
            if family.packaging is None:
                raise SpectroError(f"{args.model} could be saved only as a pickle. Score it with `compare` or `cv`.")
            family.origin = family.origin if origin is None else origin
            resumed = named_checkpoint(args.resume_from_checkpoint)
            check_checkpoints(self._output.path, model=starting_files(family), resumed=resumed)
            experiment = prepare_experiment(family, as_one_source(source, eval_dataset), args, processing_class)
            super().__init__(experiment, **trainer_options)

    @contextmanager
    def _locked_output(self) -> Iterator[None]:
        """The output folder stays locked from the first step until the model is saved, or a step fails."""
        self._output.__enter__()
        try:
            yield
        except BaseException:
            self._output.release()
            raise

    @public
    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        """Train, then calibrate on the validation split if there is one.

        Args:
            resume_from_checkpoint: A checkpoint-N folder, or False to start anew. By default, a run that was killed
                carries on.
            **options: Passed to `Trainer.train`.

        Returns:
            The `TrainOutput` of `Trainer.train`.
        """
        with self._locked_output():
            output = super().train(resume_from_checkpoint, **options)
            self.decision = calibrate(self.trained)
        self.__dict__.pop("results", None)
        return output

    @cached_property
    def results(self) -> Results:
        """The scores on the test split; `results.metrics` is what metrics.json holds."""
        return test(self.trained, self.decision)

    @public
    def save_model(self, output_dir: str | os.PathLike | None = None, _internal_call: bool = False) -> None:
        """Write the model with its card, metrics, predictions and report, and push it if `args.push_to_hub`.

        Args:
            output_dir: By default `args.output_dir`.
        """
        if _internal_call:
            super().save_model(output_dir)
            return
        self._save_run(Path(output_dir or self.args.output_dir))
        if self.args.push_to_hub:
            self.push_to_hub()

    @public
    def push_to_hub(
        self, commit_message: str | None = None, token: str | None = None, revision: str | None = None
    ) -> str | None:
        """Upload what `spectro-hf push` would, saving it first if need be. New repos are private by default.

        Args:
            commit_message: By default "Upload model".
            token: By default `args.hub_token`, or the saved one.
            revision: The branch; by default `args.hub_revision`.

        Returns:
            The repo's address, in the first process.
        """
        args, folder = self.args, Path(self.args.output_dir)
        if folder.resolve() not in self._saved_to or "results" not in vars(self):
            self._save_run(folder)
        if not self.is_world_process_zero():
            return None
        address = push_model(
            folder,
            args.repo_id,
            private=args.hub_private_repo is not False,
            token=token or args.hub_token,
            revision=revision or args.hub_revision,
            commit_message=commit_message,
        )
        say(f"Pushed to {address}")
        return address

    def _save_run(self, path: Path) -> None:
        is_output_dir = path.resolve() == self._output.path.resolve()
        folder = self._output if is_output_dir else run_folder(path, self.args, model=self.experiment.family.origin)
        with self._saved_to.get(path.resolve(), folder) as folder:
            save_run(folder, self.trained, self.results)
        self._output.release()
        folder.overwrite = True  # A run may bring its own results up to date.
        self._saved_to[path.resolve()] = folder
