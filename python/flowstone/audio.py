"""`tf.audio`: WAV files of 16-bit PCM."""

from typing import Any

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike
from flowstone._namespace import lazy_namespace

__all__ = ["decode_wav", "encode_wav"]
__getattr__, __dir__ = lazy_namespace(__name__)


def decode_wav(
    contents: TensorLike,
    desired_channels: int = -1,
    desired_samples: int = -1,
    name: str | None = None,
) -> Any:
    """`audio`, as float32 [samples, channels] in [-1, 1], and `sample_rate`."""
    return raw.DecodeWav(
        contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name
    )


def encode_wav(audio: TensorLike, sample_rate: TensorLike, name: str | None = None) -> Any:
    """The file of float32 [samples, channels], clipped to [-1, 1]."""
    return raw.EncodeWav(audio, sample_rate, name=name)
