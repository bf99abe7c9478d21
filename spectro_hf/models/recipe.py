"""Training defaults for each kind of model. docs/benchmarks.md has the measurements behind them."""

import math
from dataclasses import dataclass, replace

# Fewer updates than this leave a small dataset half learnt, whatever the number of epochs.
FEWEST_STEPS = 60
# Short clips have few patches, and too little is left of a word if most are dropped.
FEWEST_PATCHES = 50


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    epochs_at_1000_clips: float
    head_lr_multiplier: float = 1.0
    batch_size: int = 16  # More updates in the same time; 32 scored no better on a CPU.
    weight_decay: float = 0.05
    patch_keep: float = 1.0
    crop_share: float = 1.0
    time_mask: float = 0.15
    frequency_mask: float = 0.125
    frozen_share: float = 0.0
    plain_adam: bool = False  # Weight decay as an L2 penalty, not AdamW's.

    def epochs(self, clips: int, batch_size: int) -> int:
        """Larger datasets need fewer passes, though more steps."""
        by_size = max(round(self.epochs_at_1000_clips * (1000 / max(clips, 300)) ** 0.2), 2)
        return max(by_size, math.ceil(FEWEST_STEPS / math.ceil(clips / batch_size)))


# The lowest layers find edges, which need no tuning, and freezing them spares their backward pass.
# Shorter crops cost less and act as augmentation; global pooling lets the net score the full width.
CONVOLUTIONAL = Recipe(
    learning_rate=5e-4, epochs_at_1000_clips=12, head_lr_multiplier=5, crop_share=0.625, frozen_share=0.1
)
# Spectrogram patches are redundant, so most can be dropped. With SpecAugment on top, short runs underfit.
TRANSFORMER = Recipe(
    learning_rate=3e-4,
    epochs_at_1000_clips=6,
    head_lr_multiplier=10,
    patch_keep=0.4,
    frozen_share=0.34,
    time_mask=0.0,
    frequency_mask=0.0,
)
# DINOv2's self-supervised weights are wrecked by the rate that suits a supervised ViT.
DINO = replace(TRANSFORMER, learning_rate=3e-5, head_lr_multiplier=50)
HEAD_ONLY = Recipe(learning_rate=3e-3, epochs_at_1000_clips=8)
FROM_SCRATCH = Recipe(learning_rate=1e-3, epochs_at_1000_clips=30, batch_size=32)
AS_PUBLISHED = Recipe(learning_rate=1e-3, epochs_at_1000_clips=30, batch_size=32, weight_decay=1e-3, plain_adam=True)
