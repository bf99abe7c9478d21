"""Random crops of a batch's clips, shifted and stretched in ways that repeat no sound and cut none that fits."""

from dataclasses import replace

import torch
from torch import Tensor

from ..data.clips import Clips
from ..data.features.fitting import STATISTICS_CLIPS
from ..frontends.front_end import FrontEnd
from ..frontends.windowing import sounding_frames
from ..models.recipe import Recipe

# A sound that fills more of the window than this is a texture, which may be cut anywhere.
TEXTURE_SHARE = 0.9
# A series sounds for less than this share of its length.
SERIES_SOUND_SHARE = 0.75
# Brief sounds fill less than this share of the window, so their few patches are not redundant.
BRIEF_SHARE = 0.25
# Crops are given up if they would cut this share of the clips, and most of those are series.
FEWEST_CUT, MOST_CLIPS = 0.1, 0.8


class Cropper:
    """Nothing here reads a value back from the device."""

    def __init__(self, front_end: FrontEnd, *, crop_share: float, time_shift: float, time_stretch: float) -> None:
        self.front_end, self.time_shift, self.time_stretch = front_end, time_shift, time_stretch
        self.width = _crop_width(front_end.num_frames, crop_share)
        self._parts: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, frames: Tensor, lengths: Tensor, clip: Tensor | None) -> Tensor:
        """A crop of each clip in `frames`, or of those in `clip`: (clips, planes, bands, width)."""
        front_end, width = self.front_end, self.width
        offsets, own = self._used_parts(frames, lengths, clip)
        shift = (_uniform(own, -0.5, 0.5) * self.time_shift * own).long()
        starts = (_uniform(own, 0, 1) * ((own - width).clamp(min=0) + 1)).long()
        tempo = torch.ones_like(own, dtype=torch.float32)
        if self.time_stretch:
            tempo = _uniform(own, -self.time_stretch, self.time_stretch).exp()
        if front_end.loop:
            return front_end.gather(frames, lengths, self._positions(starts + shift, tempo), clip)

        around = (starts - (front_end.num_frames - width) // 2).minimum(own - front_end.num_frames).clamp(min=0)
        first, span = self._sound_in(frames, lengths, clip, offsets + around, own - around)
        first = first + around
        room = torch.full_like(own, width) if front_end.centres_short_clips else own.clamp(max=width)
        fits = span <= min(width, TEXTURE_SHARE * front_end.num_frames)
        tempo = torch.where(fits, tempo.maximum(span / room), tempo)
        covered = (tempo * room).ceil().long()
        starts = starts - front_end.lead_in(own + front_end.num_frames - width)
        earliest = first + span - covered
        anywhere = earliest + _uniform(own, 0, 1) * (first - earliest)
        holding_sound = starts.clamp(earliest, first).float().lerp(anywhere, self.time_shift).round().long()
        positions = self._positions(torch.where(fits, holding_sound, starts + shift), tempo)
        # The shift is circular over the clip and enough silence that the crop never comes round again.
        positions = offsets[:, None] + positions % own.maximum(covered)[:, None]
        is_padding = torch.arange(width, device=own.device) >= room[:, None]
        return front_end.gather(frames, lengths, positions.masked_fill(is_padding, -1), clip)

    def _used_parts(self, frames: Tensor, lengths: Tensor, clip: Tensor | None) -> tuple[Tensor, Tensor]:
        """They are found once for frames that stay on the device."""
        if self._parts is None or self._parts[0] is not frames:
            self._parts = frames, *self.front_end.used_parts(frames, lengths)
        _, offsets, used = self._parts
        return (offsets, used) if clip is None else (offsets[clip], used[clip])

    def _sound_in(
        self, frames: Tensor, lengths: Tensor, clip: Tensor | None, starts: Tensor, remaining: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The first frame and the length of the sound in the whole windows from `starts`."""
        steps = torch.arange(self.front_end.num_frames, device=frames.device)
        # Repeating the last frame keeps padding from passing for the clip's background.
        windows = self.front_end.gather(frames, lengths, starts[:, None] + steps.minimum(remaining[:, None] - 1), clip)
        return _extent(sounding_frames(self.front_end.frame_levels(windows)) & (steps < remaining[:, None]))

    def _positions(self, starts: Tensor, tempo: Tensor) -> Tensor:
        """The frames of each crop: (clips, width)."""
        return starts[:, None] + (torch.arange(self.width, device=starts.device) * tempo[:, None]).round().long()


def adapt_to_brief_sounds(recipe: Recipe, front_end: FrontEnd, training: Clips) -> Recipe:
    """The recipe, without crops or dropped patches where they would lose brief sounds, whose count may be the class."""
    width = _crop_width(front_end.num_frames, recipe.crop_share)
    if front_end.loop or (width == front_end.num_frames and recipe.patch_keep == 1):
        return recipe
    if not training.task.classes_exclude_each_other:  # A crop that holds one of a clip's sounds may miss the others.
        return replace(recipe, crop_share=1.0, patch_keep=1.0)
    clips = training.sample(STATISTICS_CLIPS).encoded()
    sounding = torch.cat(
        [sounding_frames(front_end.frame_levels(front_end.loudest_window(frames))) for frames in clips]
    )
    span = _extent(sounding)[1]
    is_cut = span > width
    has_pauses = (sounding.sum(1) < SERIES_SOUND_SHARE * span)[is_cut]
    if is_cut.float().mean() >= FEWEST_CUT and has_pauses.float().mean() >= MOST_CLIPS:
        recipe = replace(recipe, crop_share=1.0)
    if (sounding.float().mean(1) < BRIEF_SHARE).float().mean() >= MOST_CLIPS:
        recipe = replace(recipe, patch_keep=1.0)
    return recipe


def _crop_width(frames: int, share: float) -> int:
    return frames if share == 1 else min(frames, max(32 * round(frames * share / 32), 64))


def _extent(flags: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's first flag, and the length from there to its last."""
    first = flags.int().argmax(1)
    return first, flags.shape[1] - flags.flip(1).int().argmax(1) - first


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(like.shape, device=like.device).uniform_(low, high)
