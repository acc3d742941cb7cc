"""Operations for a loader to run once the variables are restored."""

from typing import Any

import flowstone as tf

__all__ = ["main_op_with_restore"]


def main_op() -> Any:
    """Initialises all variables and tables."""
    tables = tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS)
    return tf.group(
        tf.global_variables_initializer(),
        tf.local_variables_initializer(),
        tf.group(*tables, name="init_all_tables"),
    )


def main_op_with_restore(restore_op_name: Any) -> Any:
    """An operation that waits for `main_op()` and for this operation, or the one of this name."""
    restore = tf.get_default_graph().as_graph_element(restore_op_name)
    with tf.control_dependencies([main_op()]):
        return tf.group(restore)
