"""Run by `peers.opensoundscape`, in the peer's own environment and in a folder that holds its input."""

import sys
import time

import opensoundscape
import pandas as pd
import torch
from safetensors.torch import load_file

BATCH = 64  # Its default.

if __name__ == "__main__":
    torch.manual_seed(0)
    # Given times, it pads the files that fall just short of 5 s. Without, it would skip them.
    tables = (pd.read_csv(f"{name}.csv").assign(start_time=0.0, end_time=5.0) for name in ("train", "test"))
    train, test = (table.set_index(["file", "start_time", "end_time"]) for table in tables)
    network = opensoundscape.ml.cnn_architectures.resnet18(len(train.columns), weights=None, num_channels=3)
    assert network.load_state_dict(load_file("weights.safetensors"), strict=False).missing_keys == [
        "fc.weight",
        "fc.bias",
    ]
    network.conv1 = opensoundscape.ml.cnn_architectures.change_conv2d_channels(network.conv1, 1)
    model = opensoundscape.CNN(
        network, list(train.columns), sample_duration=5.0, sample_rate=32_000, single_target=True
    )
    steps, start = round(float(sys.argv[1]) / BATCH), time.perf_counter()
    model.train(
        train,
        steps=steps,
        batch_size=BATCH,
        num_workers=0,
        progress_bar=False,
        reload_best_at_end=False,
    )
    rate = steps * BATCH / (time.perf_counter() - start)
    scores = model.predict(test, batch_size=16, progress_bar=False)
    accuracy = (scores.idxmax(axis=1).reindex(test.index) == test.idxmax(axis=1)).mean()
    print(opensoundscape.__version__, rate, accuracy)
