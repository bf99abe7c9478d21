"""Five training clips a class on ESC-50, tested on each whole fold."""

import argparse
from dataclasses import replace
from statistics import mean

import numpy as np

from spectro_hf import SpectroTrainingArguments, load_audio_dataset
from spectro_hf.runs.fit import calibrate
from spectro_hf.runs.fit import test as test_model
from spectro_hf.runs.preparation import family_for, prepare_experiment
from spectro_hf.training.trainer import ExperimentTrainer

from .common import DATA, scratch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="best")
    parser.add_argument("--clips", type=int, default=5, help="Training clips a class, drawn at random.")
    flags = parser.parse_args()
    clips, scores = load_audio_dataset(DATA / "esc50"), []
    table = clips.select_columns(["label", "fold"]).to_pandas()
    for fold, test in table.groupby("fold"):
        training = table.drop(test.index).groupby("label").sample(flags.clips, random_state=int(fold))
        chosen = clips.select(np.union1d(training.index, test.index))
        with scratch() as folder:
            args = SpectroTrainingArguments(str(folder), recipe=flags.recipe, test_fold=fold)
            experiment = prepare_experiment(family_for(args), chosen, args)
            # Scored as a fold of `cv` is, from the embeddings that `cv` cached.
            trainer = ExperimentTrainer(replace(experiment, split=replace(experiment.split, is_one_of_folds=True)))
            trainer.train()
            scores.append(test_model(trainer.trained, calibrate(trainer.trained)).metrics["accuracy"])
        print(f"fold {fold}: {scores[-1]:.2%}", flush=True)
    print(f"{flags.recipe}, {flags.clips} clips a class: {mean(scores):.2%}")


if __name__ == "__main__":
    main()
