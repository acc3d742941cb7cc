"""News items, by topic."""

import json
from typing import Any

from flowstone.keras.datasets import _files, _texts


def load_data(
    path: str = "reuters.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    test_split: float = 0.2,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
    nb_words: int | None = None,
) -> Any:
    [(x, y)] = _files.shuffled(seed, _files.load_arrays(path, "reuters.npz", "x y"))
    x, y = _texts.prepare(
        x, y, nb_words or num_words, skip_top, maxlen, start_char, oov_char, index_from
    )
    return _texts.split(x, y, int(len(x) * (1 - test_split)))


def get_word_index(path: str = "reuters_word_index.json") -> Any:
    return _files.load(path, _files.ORIGIN + "reuters_word_index.json", json.load)
