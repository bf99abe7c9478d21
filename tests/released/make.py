"""Stores what a release writes, for tests/test_released.py. The audio is synthetic and the models are tiny.

Run it once for each new format, with that release's checkout first on the path:

    PYTHONPATH=CHECKOUT python tests/released/make.py
"""

import json
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile
import torch
import transformers as hf

import spectro_hf
from spectro_hf.cli.main import main

RATE = 8000
PITCHES = {"low": 300, "middle": 1000, "high": 2800}
QUICK = "--learning_rate 3e-3 --bf16 false --disable_tqdm"
SMALL = f"--n_mels 32 --num_frames 32 {QUICK}"
TRAINING = {
    "resnet": f"--model backbones/resnet --dataset clips {SMALL}",
    "vit": f"--model backbones/vit --dataset clips {SMALL}",
    "ast": f"--model backbones/ast --dataset clips {QUICK}",
    "ensemble": f"--model backbones/resnet+backbones/wider --dataset clips {SMALL}",
    "small-net": f"--model tokens-mean --vocabulary_size 50 --dataset clips {QUICK}",
    "multi-label": f"--model backbones/resnet --dataset chords --validation_size 0.25 {SMALL}",
}
OTHER_COMMANDS = {
    "onnx": "export resnet",
    "cv": f"cv {TRAINING['resnet']} --folds 2 --max_steps 2",
    "compare": f"compare --models backbones/resnet --dataset clips {SMALL} --max_steps 2",
    "evaluate": "evaluate resnet --dataset clips",
    "detect": "detect resnet probes/long.wav --format raven",
    "soundscape": "soundscape resnet --dataset clips --gap_seconds 0.1",
}
random = np.random.default_rng(0)


def tone(hertz: float, seconds: float = 0.3) -> np.ndarray:
    time = np.arange(round(seconds * RATE)) / RATE
    wave = np.sin(2 * np.pi * hertz * random.uniform(0.95, 1.05) * time) * random.uniform(0.1, 0.3)
    return wave + random.normal(0, 0.003, len(time))


def write(name: str, samples: np.ndarray, rate: int = RATE) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, samples, rate)


def write_audio() -> None:
    for label, hertz in PITCHES.items():
        for number in range(8):
            write(f"clips/{label}/{number}.wav", tone(hertz))
    lines = ["file,labels"]
    for number in range(32):
        present = [name for bit, name in enumerate(PITCHES) if number >> bit & 1]
        write(f"chords/{number}.wav", sum((tone(PITCHES[name]) for name in present), tone(0)))
        lines.append(f"{number}.wav,{';'.join(present)}")
    Path("chords/labels.csv").write_text("\n".join(lines))
    # Each takes another path through the features: looping, trimming, windows, resampling and mixing down.
    write("probes/short.wav", tone(600, 0.05))
    write("probes/padded.wav", np.pad(tone(1700, 0.1), 2000))
    write("probes/long.wav", np.concatenate([tone(0, 1) / 3, tone(300, 0.8), np.zeros(RATE), tone(2800, 0.15)]))
    write("probes/stereo.flac", np.stack([tone(200), tone(700)], axis=1), 2 * RATE)


def write_backbones() -> None:
    torch.manual_seed(0)
    encoder = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    for name, width in (("resnet", 8), ("wider", 12)):
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, width], depths=[1, 1], layer_type="basic")
        hf.ResNetForImageClassification(config).save_pretrained(f"backbones/{name}")
    hf.ViTForImageClassification(hf.ViTConfig(**encoder, image_size=64)).save_pretrained("backbones/vit")
    sizes = {"num_mel_bins": 36, "max_length": 100}
    hf.ASTForAudioClassification(hf.ASTConfig(**encoder, **sizes)).save_pretrained("backbones/ast")
    hf.ASTFeatureExtractor(**sizes).save_pretrained("backbones/ast")


def interrupt_a_run(command: str) -> None:
    step = spectro_hf.SpectroTrainer.training_step

    def interrupted(trainer: spectro_hf.SpectroTrainer, *more: object) -> torch.Tensor:
        if trainer.state.global_step == 13:
            raise KeyboardInterrupt
        return step(trainer, *more)

    with (
        mock.patch("spectro_hf.training.resuming.LEAST_SECONDS_BETWEEN_SAVES", 0),
        mock.patch.object(spectro_hf.SpectroTrainer, "training_step", interrupted),
        suppress(SystemExit),
    ):
        main(command.split())


def outputs_of(name: str) -> dict:
    classifier = spectro_hf.SoundClassifier.from_pretrained(name)
    return {
        "predict": {path.name: classifier.predict(path) for path in sorted(Path("probes").iterdir())},
        "windows": classifier.detect("probes/long.wav", per_window=True).to_numpy().tolist(),
    }


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(f"{spectro_hf.__version__}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_audio()
        write_backbones()
        commands = {name: f"train {flags}" for name, flags in TRAINING.items()} | OTHER_COMMANDS
        commands = {name: f"{command} --output_dir {name}" for name, command in commands.items()}
        for command in commands.values():
            main(command.split())
        commands["unfinished"] = f"train {TRAINING['resnet']} --output_dir unfinished"
        interrupt_a_run(commands["unfinished"])
        record = {"commands": commands, "outputs": {name: outputs_of(name) for name in (*TRAINING, "onnx")}}
        target.with_name(f"{spectro_hf.__version__}.json").write_text(json.dumps(record, indent=1) + "\n")
        with tarfile.open(target, "w:xz") as archive:
            archive.add(".", filter=without_owner)
