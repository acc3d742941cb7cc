"""Texts as lists of word numbers."""

from typing import Any

import numpy as np

from flowstone.keras.datasets import _files


def prepare(
    texts: Any,
    labels: Any,
    num_words: int | None,
    skip_top: int,
    maxlen: int | None,
    start_char: int | None,
    oov_char: int | None,
    index_from: int,
) -> tuple[Any, Any]:
    start = [] if start_char is None else [start_char]
    texts = [start + [word + index_from for word in text] for text in texts]
    kept = [i for i, text in enumerate(texts) if not maxlen or len(text) < maxlen]
    if not kept:
        raise ValueError(f"No text is shorter than maxlen={maxlen}.")
    end = num_words or max(max(texts[i]) for i in kept)
    marked = ((word if skip_top <= word < end else oov_char for word in texts[i]) for i in kept)
    return [[word for word in text if word is not None] for text in marked], labels[kept]


def split(texts: list[list[int]], labels: Any, train_size: int) -> Any:
    return tuple(
        (np.array(x, None if len(set(map(len, x))) == 1 else object), y)
        for x, y in _files.split(texts, labels, train_size)
    )
