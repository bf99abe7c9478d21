"""Reading memory-mapped datasets with flat memory use.

Pages that are read through a lasting map stay in the process's resident size, which job schedulers limit.
"""

import pickle
from collections.abc import Sequence

import pyarrow as pa
from datasets import Dataset

REMAP_AFTER_BYTES = 2**25


def remapped(dataset: Dataset) -> Dataset:
    """The same rows through a new map, whose pages are released when the result is dropped."""
    return pickle.loads(pickle.dumps(dataset)) if dataset.cache_files else dataset  # It pickles as its files' paths.


class RowReader:
    """Rows by position, through a map that is renewed now and then."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset.with_format("arrow")
        self._mapped, self._bytes_read = remapped(self.dataset), 0

    def __getitem__(self, positions: Sequence[int]) -> pa.Table:
        if self._bytes_read > REMAP_AFTER_BYTES:
            self._mapped, self._bytes_read = remapped(self.dataset), 0
        rows = self._mapped[list(positions)]
        self._bytes_read += rows.nbytes
        return rows
