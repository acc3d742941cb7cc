"""Tells TensorBoard's projector which variables of a checkpoint are embeddings."""

import os
from typing import Any

from google.protobuf import text_format

from flowstone._messages import EmbeddingInfo, ProjectorConfig, SpriteMetadata
from flowstone.io import gfile

__all__ = ["EmbeddingInfo", "ProjectorConfig", "SpriteMetadata", "visualize_embeddings"]


def visualize_embeddings(summary_writer: Any, config: Any) -> None:
    """Writes a `ProjectorConfig` into the writer's folder."""
    path = os.path.join(summary_writer.get_logdir(), "projector_config.pbtxt")
    with gfile.GFile(path, "w") as file:
        file.write(text_format.MessageToString(config))
