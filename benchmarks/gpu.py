"""Training on one GPU, beside a plain `Trainer` in bfloat16 with loader workers on 224 x 224 images.

The clips are synthetic and the weights random, so it needs no network. Both sides read cached features, and a rate
covers loading, augmentation, the model and the optimiser.
"""

import argparse
import subprocess
import threading
import time
from pathlib import Path
from statistics import mean

import numpy as np
import soundfile
import torch
from transformers import (
    AutoModelForImageClassification,
    PretrainedConfig,
    PrinterCallback,
    ResNetConfig,
    Trainer,
    TrainingArguments,
    ViTConfig,
)

from spectro_hf import SpectroTrainer, SpectroTrainingArguments, load_audio_dataset
from spectro_hf.data.reading import usable_cores

from . import tutorial
from .common import StepClock, scratch

CLASSES = 10
MODELS = {
    "ViT-B": ViTConfig(num_labels=CLASSES),
    "ResNet-18": ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=CLASSES),
}


def write_clips(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for number in range(count):
        (own := folder / f"class{number % CLASSES}").mkdir(exist_ok=True, parents=True)
        soundfile.write(own / f"{number}.wav", random.normal(0, 0.1, 5 * tutorial.RATE), tutorial.RATE)


def measure(trainer: Trainer) -> tuple[StepClock, str]:
    """Train, and say how fast it went and how busy the GPU was."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(clock := StepClock(max(trainer.args.max_steps // 10, 1)))
    readings: list[tuple[float, int]] = []
    if trainer.args.device.type == "cuda":
        gpu = f"--id=GPU-{torch.cuda.get_device_properties(trainer.args.device).uuid}"
        query = ["nvidia-smi", gpu, "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
        with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
            stamped = ((time.perf_counter(), int(line)) for line in watcher.stdout)
            threading.Thread(target=readings.extend, args=[stamped], daemon=True).start()
            try:
                trainer.train()
            finally:
                watcher.terminate()
    else:
        trainer.train()
    busy = [percent for when, percent in readings if clock.warm < when < clock.ended]
    return clock, f"{clock.clips_per_second:.0f} clips/s" + (f", GPU {mean(busy):.0f}% busy" if busy else "")


def compare(models: dict[str, PretrainedConfig], *, clips: int, steps: int, compiled: bool) -> None:
    with scratch() as folder:
        write_clips(folder / "clips", clips)
        dataset = load_audio_dataset(folder / "clips")
        images = tutorial.images(dataset, cache_file=folder / "images.arrow")
        shared = {"max_steps": steps, "bf16": True, "disable_tqdm": True, "save_strategy": "no"}
        shared |= {"output_dir": str(folder / "out"), "use_cpu": not torch.cuda.is_available()}
        for name, config in models.items():
            model = AutoModelForImageClassification.from_config(config)

            def ours(**settings: bool) -> SpectroTrainer:
                args = SpectroTrainingArguments(**shared, **settings, cache_dir=folder / "cache", test_size=0)
                return SpectroTrainer(model, args, dataset=dataset)  # noqa: B023

            eager, said = measure(trainer := ours())
            batch = trainer.args.per_device_train_batch_size
            workers = {"dataloader_num_workers": min(usable_cores(), 12), "dataloader_persistent_workers": True}
            plain = TrainingArguments(**shared, **workers, per_device_train_batch_size=batch)
            peer, peer_said = measure(Trainer(model, plain, train_dataset=images))
            print(f"{name}, batches of {batch}\n  plain Trainer: {peer_said}")
            print(f"  ours: {said}, {eager.clips_per_second / peer.clips_per_second:.1f}x")
            if compiled:
                quick, said = measure(ours(torch_compile=True))
                cost, gain = (
                    quick.warm - quick.began - (eager.warm - eager.began),
                    eager.step_seconds - quick.step_seconds,
                )
                verdict = f"repaid after {cost / gain:.0f} steps" if gain > 0 else "never repaid"
                print(f"  --torch_compile: {said}, {quick.clips_per_second / peer.clips_per_second:.1f}x; {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=8192)
    parser.add_argument("--steps", type=int, default=400)
    flags = parser.parse_args()
    if not torch.cuda.is_available():
        print("GPU benchmark: not measured, as there is no CUDA device.")
        return
    print(torch.cuda.get_device_name())
    compare(MODELS, clips=flags.clips, steps=flags.steps, compiled=True)


if __name__ == "__main__":
    main()
