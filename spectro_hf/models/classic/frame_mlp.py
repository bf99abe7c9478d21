"""Dense layers on short blocks of frames."""

from torch import Tensor, nn

from ..options import ClassicOptions
from ..small_net import SmallNet

BLOCK_FRAMES, WIDTH = 10, 200


class MeanOfBlocks(nn.Module):
    """Blocks are cut inside the model, so a split never parts them. The head is linear, so it pools their logits."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        sizes = (bands * BLOCK_FRAMES, WIDTH, WIDTH)
        self.dense = nn.Sequential(
            *(nn.Sequential(nn.Linear(size, WIDTH), nn.ReLU(), nn.Dropout(0.1)) for size in sizes)
        )

    def forward(self, image: Tensor) -> Tensor:
        blocks = image[:, 0].transpose(1, 2).unflatten(1, (-1, BLOCK_FRAMES)).flatten(2)
        return self.dense(blocks).mean(1)


class FrameMLP(SmallNet):
    features = {"representation": "cqt", "n_mels": 80}
    patch_size = BLOCK_FRAMES

    @staticmethod
    def body(channels: int, bands: int, frames: int, options: ClassicOptions) -> tuple[nn.Module, int]:
        return MeanOfBlocks(bands), WIDTH


MODELS = {"frame-mlp": FrameMLP}
