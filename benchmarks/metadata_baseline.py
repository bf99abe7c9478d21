"""Time the metadata baseline on a synthetic table of clips' properties, with a fifth of them for testing.

python -m benchmarks.metadata_baseline
"""

import time

import numpy as np
import pandas as pd

from spectro_hf.data.clips import Clips
from spectro_hf.evaluation.metadata_baseline import metadata_scores


def random_clips(count: int, classes: int, *, multi_label: bool) -> Clips:
    random = np.random.default_rng(count)
    table = {
        "rate": random.choice([16_000, 44_100, 48_000], count),
        "codec": random.choice(["pcm", "mp3", "vorbis"], count),
        "channels": random.integers(1, 3, count),
        "seconds": random.uniform(1, 10, count),
        "level_db": random.normal(-25, 8, count),
    }
    targets = random.random((count, classes)) < 3 / classes if multi_label else random.integers(classes, size=count)
    return Clips(pd.DataFrame(table), targets, list(map(str, range(classes))), None)  # type: ignore[arg-type]


def main() -> None:
    for count, classes, multi_label in ((2000, 50, False), (20_000, 500, False), (20_000, 500, True)):
        train, test = (random_clips(part, classes, multi_label=multi_label) for part in (count * 4 // 5, count // 5))
        start = time.process_time()
        metadata_scores(train, test)
        print(
            f"{count} clips, {classes} classes{', multi-label' * multi_label}: {time.process_time() - start:.2f} CPU s"
        )


if __name__ == "__main__":
    main()
