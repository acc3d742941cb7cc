"""The operations that start, check, summarise and save a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import flowstone as tf

__all__ = ["Scaffold"]


def _default_saver() -> Any:
    return tf.train.Saver(sharded=True, allow_empty=True)


class Scaffold:
    """`finalize` takes what was not given from the graph's collections, or builds it."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Scaffold, Any], Any] | None = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
    ) -> None:
        if not isinstance(copy_from_scaffold, Scaffold | None):
            raise TypeError(f"copy_from_scaffold must be a Scaffold, not {copy_from_scaffold!r}.")

        def pick(given: Any, name: str) -> Any:
            return getattr(copy_from_scaffold, name, None) if given is None else given

        self.init_op = pick(init_op, "init_op")
        self.init_feed_dict = pick(init_feed_dict, "init_feed_dict")
        self._user_init_fn = pick(init_fn, "_user_init_fn")
        self.ready_op = pick(ready_op, "ready_op")
        self.ready_for_local_init_op = pick(ready_for_local_init_op, "ready_for_local_init_op")
        self.local_init_op = pick(local_init_op, "local_init_op")
        self.summary_op = pick(summary_op, "summary_op")
        self.saver = pick(saver, "saver")

    @property
    def init_fn(self) -> Callable[[Any], Any] | None:
        """The given function, as one of the session alone."""
        return (lambda sess: self._user_init_fn(self, sess)) if self._user_init_fn else None

    def finalize(self) -> Scaffold:
        """Completes the scaffold, and closes the default graph to new nodes."""
        keys = tf.GraphKeys
        for name, key, build in (
            ("init_op", keys.INIT_OP, tf.global_variables_initializer),
            ("ready_op", keys.READY_OP, tf.report_uninitialized_variables),
            (
                "ready_for_local_init_op",
                keys.READY_FOR_LOCAL_INIT_OP,
                lambda: tf.report_uninitialized_variables(tf.global_variables()),
            ),
            ("local_init_op", keys.LOCAL_INIT_OP, self.default_local_init_op),
            ("summary_op", keys.SUMMARY_OP, tf.summary.merge_all),
            ("saver", keys.SAVERS, _default_saver),
        ):
            if getattr(self, name) is None:
                setattr(self, name, self.get_or_default(name, key, build))
        self.saver.build()
        tf.get_default_graph().finalize()
        return self

    @staticmethod
    def get_or_default(
        arg_name: str, collection_key: str, default_constructor: Callable[[], Any]
    ) -> Any:
        """The collection's one member, which is built and added if there is none."""
        found = tf.get_collection(collection_key)
        if len(found) > 1:
            raise RuntimeError(
                f"The collection '{collection_key}' holds {len(found)} items. "
                f"Say which to use with tf.train.Scaffold({arg_name}=...)."
            )
        if found:
            return found[0]
        built = default_constructor()
        if built is not None:
            tf.add_to_collection(collection_key, built)
        return built

    @staticmethod
    def default_local_init_op() -> Any:
        return tf.group(tf.local_variables_initializer(), tf.tables_initializer())
