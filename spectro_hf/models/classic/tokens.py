"""Audio as text: k-means turns frames or patches into tokens, and a sequence model reads them."""

from dataclasses import replace
from typing import Any

import torch
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from ...data.clips import Clips
from ...frontends.front_end import FrontEnd
from ..options import ClassicOptions
from ..recipe import FROM_SCRATCH
from ..small_net import SmallNet
from .lstm import WIDTH, MeanOfLSTM

PATCH = 8
VOCABULARY_CLIPS = 500


class Tokenizer(nn.Module):
    """An image as a sequence of token embeddings. The vocabulary is a buffer, so it is saved with the weights."""

    vocabulary: Tensor
    kernels: Tensor

    def __init__(self, bands: int, options: ClassicOptions) -> None:
        super().__init__()
        self.height, self.width = (PATCH, PATCH) if options.token_unit == "patches" else (bands, 1)
        # Fixed random kernels: clustering comes before training, so they cannot be learnt.
        kernels = torch.randn(8, 1, 3, 1) / 3 if options.token_convolution else torch.ones(1, 1, 1, 1)
        self.register_buffer("kernels", kernels)
        self.register_buffer(
            "vocabulary", torch.zeros(options.vocabulary_size, len(kernels) * self.height * self.width)
        )
        self.embedding = nn.Embedding(options.vocabulary_size, WIDTH)
        self.band_embedding = nn.Embedding(bands // self.height, WIDTH)

    def units(self, image: Tensor) -> Tensor:
        """(clips, steps, rows, values)."""
        image = nn.functional.conv2d(image, self.kernels, padding="same")
        patches = image.unfold(2, self.height, self.height).unfold(3, self.width, self.width)
        return patches.permute(0, 3, 2, 1, 4, 5).flatten(3)

    def forward(self, image: Tensor) -> Tensor:
        closeness = self.units(image) @ self.vocabulary.T - self.vocabulary.square().sum(1) / 2
        # Scaling by the row keeps what sounded where, which a sum would lose in pooling.
        return (self.embedding(closeness.argmax(-1)) * self.band_embedding.weight).flatten(1, 2)


class MeanOfTokens(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.mean(1)


class MeanOfBert(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        sizes = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4}
        # Dropout's random numbers would take longer than the layers themselves.
        no_dropout = {"attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0}
        config = BertConfig(vocab_size=1, max_position_embeddings=length, **sizes, **no_dropout)
        self.bert = BertModel(config, add_pooling_layer=False)
        self.bert.embeddings.word_embeddings.requires_grad_(False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.bert(inputs_embeds=tokens).last_hidden_state.mean(1)


class TokensMean(SmallNet):
    recipe = replace(FROM_SCRATCH, learning_rate=1e-2)
    features = {"n_mels": 64, "num_frames": 128}
    patch_size = PATCH
    has_input_gradient = False  # Choosing a token has none.

    @staticmethod
    def reader(length: int) -> nn.Module:
        return MeanOfTokens()

    @classmethod
    def body(cls, channels: int, bands: int, frames: int, options: ClassicOptions) -> tuple[nn.Module, int]:
        tokenizer = Tokenizer(bands, options)
        length = bands // tokenizer.height * frames // tokenizer.width
        return nn.Sequential(tokenizer, cls.reader(length), nn.Dropout(0.2)), WIDTH

    def fit_statistics(self, model: Any, front_end: FrontEnd, training: Clips) -> None:
        tokenizer = model.body[0]
        windows = torch.cat([front_end.loudest_window(clip) for clip in training.sample(VOCABULARY_CLIPS).encoded()])
        units = tokenizer.units(front_end.model_inputs(windows)["pixel_values"]).flatten(0, 2)
        size = len(tokenizer.vocabulary)
        units = units.repeat(size // len(units) + 1, 1)
        clusters = MiniBatchKMeans(size, batch_size=2048, max_iter=20, n_init=1, random_state=0).fit(units.numpy())
        tokenizer.vocabulary.copy_(torch.from_numpy(clusters.cluster_centers_))


class TokensLSTM(TokensMean):
    recipe = replace(FROM_SCRATCH, learning_rate=3e-3, epochs_at_1000_clips=20)

    @staticmethod
    def reader(length: int) -> nn.Module:
        return MeanOfLSTM(WIDTH)


class TokensBert(TokensMean):
    recipe = replace(FROM_SCRATCH, epochs_at_1000_clips=20)

    @staticmethod
    def reader(length: int) -> nn.Module:
        return MeanOfBert(length)


MODELS = {"tokens-mean": TokensMean, "tokens-lstm": TokensLSTM, "tokens-bert": TokensBert}
