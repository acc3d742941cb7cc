"""Ids for words. The fields have TensorFlow's names, which programs read and pickles hold."""

from collections import defaultdict
from typing import Any

__all__ = ["CategoricalVocabulary"]


class CategoricalVocabulary:
    """Numbers categories as they appear, until it is frozen. The unknown one is 0."""

    def __init__(self, unknown_token: Any = "<UNK>", support_reverse: bool = True) -> None:
        self._unknown_token = unknown_token
        self._support_reverse = support_reverse
        self._freq: defaultdict[Any, int] = defaultdict(int)
        self._freeze = False
        self._number([])

    def _number(self, categories: list[Any]) -> None:
        self._reverse_mapping = [self._unknown_token, *categories]
        self._mapping = {category: i for i, category in enumerate(self._reverse_mapping)}

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self)
            if self._support_reverse:
                self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        if self.get(category):
            self._freq[category] += count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keeps those counted strictly between the bounds, and renumbers them, commonest first."""
        limit = max_frequency if max_frequency > 0 else float("inf")
        counts = {key: n for key, n in self._freq.items() if min_frequency < n < limit}
        self._freq = defaultdict(int, counts)
        self._number(sorted(counts, key=lambda key: (-counts[key], isinstance(key, str), key)))

    def reverse(self, class_id: int) -> Any:
        if not self._support_reverse:
            raise ValueError("This vocabulary was made with support_reverse=False.")
        return self._reverse_mapping[class_id]
