"""Whole `spectro-hf train` commands with an empty cache, each beside its peer."""

import argparse
from functools import cache
from pathlib import Path

from spectro_hf import load_audio_dataset, split_dataset

from . import peers, tutorial
from .common import DATA, VIT, train_on_fold_5

RUNS = {
    "esc10-vit": ("esc10.csv", "--model", VIT),
    "esc10-fast": ("esc10.csv", "--recipe", "fast"),
    "esc10-resnet18": ("esc10.csv",),
    "esc10-ast": ("esc10.csv", "--model", VIT, "--architecture", "ast"),
    "esc10-vit-frozen": ("esc10.csv", "--model", VIT, "--freeze_backbone"),
    "esc50-resnet18": ("esc50",),
    "esc50-resnet18-frozen": ("esc50", "--freeze_backbone"),
}
PARTS = ("tutorial", "opensoundscape", "ast", "frozen")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--baseline_epochs", type=int, default=1, help="Of the tutorial; 10 gives its accuracy too.")
    parser.add_argument("--peer_python", help="The Python of an environment that has opensoundscape.")
    parser.add_argument("--keep", type=Path, help="A folder to keep the models in.")
    flags = parser.parse_args()
    if "opensoundscape" in flags.parts and not flags.peer_python:
        parser.error("the opensoundscape part needs --peer_python, which `make bench` sets up")
    splits = split_dataset(load_audio_dataset(DATA / "esc10.csv"), test_fold=5)

    @cache
    def ours(name: str) -> dict:
        run = train_on_fold_5(*RUNS[name], keep=flags.keep and flags.keep / name)
        print(f"{name}: {run['accuracy']:.1%} in {run['seconds']:.1f} s, {run['train_seconds']} s of it training")
        return run

    if "tutorial" in flags.parts:
        peer = tutorial.run(splits["train"], splits["test"], flags.baseline_epochs)
        accuracy = f"{peer.accuracy:.1%}" if peer.accuracy else f"scaled from {flags.baseline_epochs} of 10 epochs"
        print(f"tutorial: {peer.seconds:.0f} s, {accuracy}")
        for name in ("esc10-vit", "esc10-fast", "esc10-resnet18"):
            print(f"  {peer.seconds / ours(name)['seconds']:.1f}x the tutorial")
    if "opensoundscape" in flags.parts:
        run = ours("esc10-resnet18")
        version, rate, accuracy = peers.opensoundscape(splits, run["clips_seen"], flags.peer_python)
        print(f"OpenSoundscape {version}: {rate:.1f} clips/s, {accuracy:.1%}")
        speed = run["clips_per_second"]
        print(f"  ours {speed:.1f} clips/s, {run['accuracy']:.1%}: {speed / rate:.1f}x")
    if "ast" in flags.parts:
        run = ours("esc10-ast")
        rate, tokens = peers.stock_ast(splits["train"])
        patches = peers.ast_patches(run["config"])
        print(f"stock AST: {rate:.2f} clips/s, {tokens} tokens")
        print(
            f"  ours {run['clips_per_second']:.1f} clips/s, {patches + 2} tokens "
            f"({round(patches * run['patch_keep']) + 2} in training): {run['clips_per_second'] / rate:.1f}x"
        )
    if "frozen" in flags.parts:
        for name in ("esc10-vit", "esc50-resnet18"):
            full, frozen = ours(name), ours(f"{name}-frozen")
            training, whole = (full[key] / frozen[key] for key in ("train_seconds", "seconds"))
            print(f"  frozen against full fine-tuning: training {training:.1f}x, the whole command {whole:.1f}x")


if __name__ == "__main__":
    main()
