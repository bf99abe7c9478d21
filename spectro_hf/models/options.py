"""Options of the classic models."""

from dataclasses import dataclass
from typing import Literal

from ..options import option


@dataclass
class ClassicOptions:
    reduce: Literal["pca", "autoencoder"] | None = option(
        None, "Compress the summary vector for knn, svm and random-forest."
    )
    reduce_to: int = option(48, "Dimensions that --reduce keeps.")
    vocabulary_size: int = option(500, "Tokens that k-means makes, from 50 to 1000.")
    token_unit: Literal["frames", "patches"] = option("frames", "What a token stands for: a frame or an 8 x 8 patch.")
    token_convolution: bool = option(False, "Pass frames through eight kernels of size 3 across frequency first.")
