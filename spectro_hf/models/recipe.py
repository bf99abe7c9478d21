"""Training defaults for each kind of model. docs/benchmarks.md has the measurements behind them."""

import math
from dataclasses import dataclass, replace

# Short clips have few patches, and too little is left of a word if most are dropped.
FEWEST_PATCHES = 50
# The encoders of the recipes that train none. Speech and image encoders make different errors, so each has both.
PROBE_MODELS = {
    "probe": "openai/whisper-tiny+timm/convnext_tiny.in12k_ft_in1k",
    "best": "openai/whisper-small+timm/convnext_tiny.in12k_ft_in1k",
}


@dataclass(frozen=True)
class Recipe:
    """A field that is named as a flag is that flag's default."""

    learning_rate: float
    epochs_at_1000_clips: float
    epochs_exponent: float = -0.2  # Larger datasets need fewer passes, though more steps.
    fewest_steps: int = 60  # Fewer leave a small dataset half learnt, whatever the epochs.
    batch_size: int = 16  # More updates in the same time; 32 scored no better on a CPU.
    gpu_batch_size: int = 128
    head_lr_multiplier: float = 1.0
    weight_decay: float = 0.05
    label_smoothing_factor: float = 0.1
    balance_classes: bool | None = None  # None leaves it to the data.
    frozen_share: float = 0.0
    patch_keep: float = 1.0
    crop_share: float = 1.0
    prefer_loud: bool = False
    time_shift: float = 1.0
    time_stretch: float = 0.0
    gain_db: float = 6.0
    equaliser_db: float = 0.0
    noise_share: float = 0.25
    mixup_share: float = 0.0
    time_mask: float = 0.0
    frequency_mask: float = 0.0
    plain_adam: bool = False  # Weight decay as an L2 penalty, not AdamW's.
    zero_head: bool = True  # A random head's first gradients are noise, which the backbone would learn.
    closed_form: bool = False  # The head is fitted by ridge regression, and no field above acts.
    closed_form_if_frozen: bool = False

    def epochs(self, clips: int, batch_size: int) -> int:
        by_size = max(round(self.epochs_at_1000_clips * (max(clips, 300) / 1000) ** self.epochs_exponent), 2)
        return max(by_size, math.ceil(self.fewest_steps / math.ceil(clips / batch_size)))

    def batch_size_for(self, clips: float, gpu_gigabytes: float) -> int:
        """Small batches leave a GPU idle. They double while an epoch keeps 64 steps and the memory allows."""
        most = min(self.gpu_batch_size, clips / 64, 4 * gpu_gigabytes)
        return self.batch_size * 2 ** int(math.log2(max(most / self.batch_size, 1)))


# The lowest layers find edges, which need no tuning, and freezing them spares their backward pass.
# Shorter crops cost less and act as augmentation; global pooling lets the net score the full width.
CONVOLUTIONAL = Recipe(
    learning_rate=5e-4,
    epochs_at_1000_clips=12,
    head_lr_multiplier=5,
    frozen_share=0.1,
    crop_share=0.625,
    prefer_loud=True,
    time_stretch=0.2,
    equaliser_db=6.0,
)
EFFICIENTNET = replace(CONVOLUTIONAL, learning_rate=1e-3, frozen_share=0.15)
CONVNEXT = replace(
    CONVOLUTIONAL, learning_rate=4e-4, epochs_at_1000_clips=8, head_lr_multiplier=10, frozen_share=0.2, crop_share=0.5
)
# Each member keeps its own learning rate. The shared head's weights count once for each member, so need less.
ENSEMBLE = replace(CONVOLUTIONAL, epochs_at_1000_clips=6, head_lr_multiplier=3, frozen_share=0.15, crop_share=0.5)
# Spectrogram patches are redundant, so most can be dropped. With SpecAugment on top, short runs underfit.
TRANSFORMER = Recipe(
    learning_rate=3e-4, epochs_at_1000_clips=6, head_lr_multiplier=10, patch_keep=0.4, frozen_share=0.34
)
# DINOv2's self-supervised weights are wrecked by the rate that suits a supervised ViT.
DINO = replace(TRANSFORMER, learning_rate=3e-5, head_lr_multiplier=50)
# As its authors fine-tune from AudioSet weights (Gong et al., 2021), with every patch and layer.
PRETRAINED_AST = Recipe(
    learning_rate=1e-5, epochs_at_1000_clips=10, head_lr_multiplier=50, time_mask=0.19, frequency_mask=0.19
)
SPEECH = Recipe(
    learning_rate=1e-4, epochs_at_1000_clips=5, head_lr_multiplier=20, frozen_share=0.05, gain_db=0, noise_share=0
)
# Each encoder keeps its own learning rate.
READOUT = replace(SPEECH, head_lr_multiplier=30, frozen_share=0.3, closed_form_if_frozen=True)
FROM_SCRATCH = Recipe(
    learning_rate=1e-3, epochs_at_1000_clips=30, batch_size=32, gpu_batch_size=32, time_mask=0.15, frequency_mask=0.125
)
AS_PUBLISHED = replace(FROM_SCRATCH, weight_decay=1e-3, plain_adam=True)
UNAUGMENTED = Recipe(learning_rate=0, epochs_at_1000_clips=0, time_shift=0.0, gain_db=0.0, noise_share=0.0)
# A step on stored embeddings costs almost nothing, so the head can be fitted until it settles.
HEAD_ONLY = replace(
    UNAUGMENTED, learning_rate=3e-3, epochs_at_1000_clips=40, fewest_steps=300, batch_size=128, frozen_share=1.0
)
CLOSED_FORM = replace(HEAD_ONLY, closed_form=True)
TUTORIAL = replace(
    UNAUGMENTED,
    learning_rate=1e-4,
    epochs_at_1000_clips=10,
    epochs_exponent=0,
    fewest_steps=1,
    batch_size=32,
    gpu_batch_size=32,
    weight_decay=0.0,
    label_smoothing_factor=0.0,
    balance_classes=False,
    zero_head=False,
)
