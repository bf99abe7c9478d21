"""The arithmetic of a ViT-B training step, as a share of what the machine does on plain products of its dtype."""

from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from spectro_hf import SpectroTrainer, SpectroTrainingArguments
from spectro_hf.memory import reusing_memory

from .common import DATA, VIT, StepClock, scratch, seconds_for


def best_matrix_rate(dtype: torch.dtype) -> float:
    """FLOP/s at whichever of three sizes runs fastest."""
    squares = [torch.randn(size, size, dtype=dtype) for size in (1024, 2048, 4096)]
    with reusing_memory():
        return max(2 * len(a) ** 3 / seconds_for(partial(torch.mm, a, a.T), repeats=10) for a in squares)


def main() -> None:
    with scratch() as folder:
        args = SpectroTrainingArguments(str(folder), max_steps=40, test_fold=5, disable_tqdm=True, use_cpu=True)
        trainer = SpectroTrainer(VIT, args, dataset=DATA / "esc10.csv", callbacks=[clock := StepClock(10)])
        trainer.train()
        with FlopCounterMode(display=False) as counter:
            trainer.compute_loss(trainer.model.train(), next(iter(trainer.get_train_dataloader()))).backward()
    dtype = torch.bfloat16 if args.bf16 else torch.float32
    ours, machine = counter.get_total_flops() / clock.step_seconds, best_matrix_rate(dtype)
    print(
        f"ViT-B steps in {dtype}: {ours / 1e9:.0f} GFLOP/s, {ours / machine:.0%} of the machine's {machine / 1e9:.0f}"
    )


if __name__ == "__main__":
    main()
