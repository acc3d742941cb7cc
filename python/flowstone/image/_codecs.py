"""Image files. Each decoder takes JPEG, PNG and BMP; 0 channels are the file's own."""

from typing import Any

import flowstone as tf
from flowstone._framework import dtypes, raw
from flowstone._framework.convert import TensorLike
from flowstone._framework.scopes import name_scope
from flowstone.image._colors import convert_image_dtype

__all__ = [
    "decode_and_crop_jpeg",
    "decode_bmp",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "encode_jpeg",
    "encode_png",
    "extract_jpeg_shape",
    "is_jpeg",
]


def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Any:
    """uint8 [height, width, channels], made smaller by `ratio`."""
    return raw.DecodeJpeg(
        contents,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def decode_and_crop_jpeg(
    contents: TensorLike,
    crop_window: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Any:
    """Decodes only the window [top, left, height, width]."""
    return raw.DecodeAndCropJpeg(
        contents,
        crop_window,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def extract_jpeg_shape(
    contents: TensorLike, output_type: Any = dtypes.int32, name: str | None = None
) -> Any:
    """[height, width, channels], from the header alone."""
    return raw.ExtractJpegShape(contents, output_type=output_type, name=name)


def decode_png(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Any:
    """uint8 or uint16 [height, width, channels]."""
    return raw.DecodePng(contents, channels=channels, dtype=dtype, name=name)


def decode_bmp(contents: TensorLike, channels: int = 0, name: str | None = None) -> Any:
    """uint8 [height, width, channels]."""
    return raw.DecodeBmp(contents, channels=channels, name=name)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Any:
    """The file of a uint8 image with 1 or 3 channels."""
    return raw.EncodeJpeg(
        image,
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
        name=name,
    )


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Any:
    """The file of a uint8 or uint16 image with 1 to 4 channels."""
    return raw.EncodePng(image, compression=compression, name=name)


def _starts_with(contents: TensorLike, start: bytes, scope: str, name: str | None = None) -> Any:
    with name_scope(name, scope):
        return tf.equal(raw.Substr(contents, 0, len(start)), start, name=name)


def is_jpeg(contents: TensorLike, name: str | None = None) -> Any:
    return _starts_with(contents, b"\xff\xd8\xff", "is_jpeg", name)


def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Any:
    """Decodes a JPEG, PNG or BMP file, and scales it to `dtype`."""
    if channels not in (None, 0, 1, 3, 4):
        raise ValueError(f"channels must be None, 0, 1, 3 or 4, not {channels}")
    count = channels or 0

    # A branch for each format, so that TensorFlow can run the graph too.
    def jpeg() -> Any:
        fits = tf.not_equal(count, 4, name="check_jpeg_channels")
        with tf.control_dependencies([tf.Assert(fits, ["JPEG has no alpha channel"])]):
            return convert_image_dtype(decode_jpeg(contents, count), dtype)

    def png() -> Any:
        depth = dtypes.uint8 if dtype == dtypes.uint8 else dtypes.uint16
        return convert_image_dtype(decode_png(contents, count, depth), dtype)

    def gif() -> Any:
        fits = tf.logical_and(*(tf.not_equal(count, n, name="check_gif_channels") for n in (1, 4)))
        with tf.control_dependencies([tf.Assert(fits, ["GIF has 3 channels"])]):
            frames = convert_image_dtype(raw.DecodeGif(contents), dtype)
            return frames if expand_animations else tf.gather(frames, 0)

    def bmp() -> Any:
        is_bmp = tf.equal(raw.Substr(contents, 0, 2), "BM", name="is_bmp")
        checks = [tf.Assert(is_bmp, ["Expected a JPEG, PNG or BMP image, but this is none"])]
        fits = tf.not_equal(count, 1, name="check_channels")
        checks.append(tf.Assert(fits, ["BMP has 3 or 4 channels"]))
        with tf.control_dependencies(checks):
            return convert_image_dtype(decode_bmp(contents, count), dtype)

    def gif_or_bmp() -> Any:
        return tf.cond(tf.equal(start, b"GIF", name="is_gif"), gif, bmp, name="cond_gif")

    def other() -> Any:
        is_png = _starts_with(contents, b"\x89PN", "is_png")
        return tf.cond(is_png, png, gif_or_bmp, name="cond_png")

    with name_scope(name, "decode_image"):
        start = raw.Substr(contents, 0, 3)
        return tf.cond(is_jpeg(contents), jpeg, other, name="cond_jpeg")
