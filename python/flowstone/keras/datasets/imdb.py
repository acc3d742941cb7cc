"""Film reviews, favourable or not."""

import json
from typing import Any

import numpy as np

from flowstone.keras.datasets import _files, _texts


def load_data(
    path: str = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
    nb_words: int | None = None,
) -> Any:
    arrays = _files.load_arrays(path, "imdb.npz", "x_train y_train x_test y_test")
    train, test = _files.shuffled(seed, arrays[:2], arrays[2:])
    x, y = (np.concatenate(parts) for parts in zip(train, test))
    x, y = _texts.prepare(
        x, y, nb_words or num_words, skip_top, maxlen, start_char, oov_char, index_from
    )
    return _texts.split(x, y, len(train[0]))


def get_word_index(path: str = "imdb_word_index.json") -> Any:
    return _files.load(path, _files.ORIGIN + "imdb_word_index.json", json.load)
