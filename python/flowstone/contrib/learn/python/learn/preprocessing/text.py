"""From documents to rows of word ids."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from flowstone.contrib.learn.python.learn.preprocessing.categorical_vocabulary import (
    CategoricalVocabulary,
)

__all__ = ["VocabularyProcessor", "tokenizer"]

_ACRONYM = "[A-Z][A-Z]+(?![a-z])"
_CAMEL_HUMP = "[A-Z][a-z]+(?=[A-Z])"
_WORD = re.compile(rf"{_ACRONYM}|{_CAMEL_HUMP}|[-'\w]+")


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    """The words of each document. "HTTPServer" and "McDonald" are two each."""
    return (_WORD.findall(document) for document in iterator)


class VocabularyProcessor:
    """Learns a vocabulary, and turns documents into ids, cut or padded with 0 to one length."""

    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: CategoricalVocabulary | None = None,
        tokenizer_fn: Callable[[Any], Iterable[Any]] | None = None,
    ) -> None:
        self.max_document_length = max_document_length
        self.min_frequency = min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Any, unused_y: Any = None) -> "VocabularyProcessor":
        for words in self._tokenizer(raw_documents):
            for word in words:
                self.vocabulary_.add(word)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def transform(self, raw_documents: Any) -> Iterator[Any]:
        for words in self._tokenizer(raw_documents):
            ids = np.zeros(self.max_document_length, np.int64)
            for position, word in zip(range(len(ids)), words):
                ids[position] = self.vocabulary_.get(word)
            yield ids

    def fit_transform(self, raw_documents: Any, unused_y: Any = None) -> Iterator[Any]:
        if isinstance(raw_documents, Iterator):
            raw_documents = list(raw_documents)
        return self.fit(raw_documents).transform(raw_documents)

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, ids)) for ids in documents)

    def save(self, filename: str) -> None:
        content = pickle.dumps(self)
        with open(filename, "wb") as file:
            file.write(content)

    @classmethod
    def restore(cls, filename: str) -> Any:
        """Unpickles the file, which therefore has to be trusted."""
        with open(filename, "rb") as file:
            return pickle.load(file)
