"""What each `--recipe` means: a default model, and how it changes that kind of model's `Recipe`."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..models.recipe import PROBE_MODELS, TUTORIAL, Recipe

RecipeName = Literal["fast", "balanced", "probe", "best", "tutorial"]
DEFAULT_MODEL = "microsoft/resnet-18"


@dataclass(frozen=True)
class Preset:
    model: str = DEFAULT_MODEL
    effort: float = 1.0  # Multiplies the epochs.
    fixed: Recipe | None = None  # In place of the model's own.
    probes: Literal["any model", "its model"] | None = None  # What it freezes, to fit the head in closed form.
    # `TrainingArguments` needs these before any model or clip is known.
    trainer_settings: dict[str, Any] = field(
        default_factory=lambda: {"lr_scheduler_type": "cosine", "warmup_steps": 0.1, "max_grad_norm": 1.0}
    )

    def applied_to(self, recipe: Recipe) -> Recipe:
        epochs, steps = recipe.epochs_at_1000_clips * self.effort, round(recipe.fewest_steps * max(self.effort, 1))
        return self.fixed or replace(recipe, epochs_at_1000_clips=epochs, fewest_steps=steps)


PRESETS: dict[str, Preset] = {
    "fast": Preset(effort=0.5),
    "balanced": Preset(),
    "probe": Preset(PROBE_MODELS["probe"], probes="any model"),
    "best": Preset(PROBE_MODELS["best"], effort=2, probes="its model"),
    "tutorial": Preset(
        "google/vit-base-patch16-224",
        fixed=TUTORIAL,
        trainer_settings={"lr_scheduler_type": "constant", "warmup_steps": 0, "max_grad_norm": 0, "bf16": False},
    ),
}
