"""The standard logger named "tensorflow", which programs configure by that name."""

import logging

__all__ = ["get_logger"]

logger = logging.getLogger("tensorflow")
handler = logging.StreamHandler()
handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
# Once the program or `app.run` gives the root logger a handler, that one shows the records.
handler.addFilter(lambda record: not (logger.propagate and logging.root.handlers))
logger.addHandler(handler)


def get_logger() -> logging.Logger:
    return logger
