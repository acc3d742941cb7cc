"""The image functions of SciPy 1.2, on Pillow. They stretch all but bytes to the full range."""

import numbers
from typing import Any

import numpy as np
from PIL import Image

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}


def bytescale(data: Any, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> Any:
    if data.dtype == np.uint8:
        return data
    cmin = data.min() if cmin is None else cmin
    cmax = data.max() if cmax is None else cmax
    if not 0 <= low <= high <= 255 or cmax < cmin:
        raise ValueError("bytescale needs 0 <= low <= high <= 255 and cmin <= cmax")
    scaled = (data - cmin) * ((high - low) / float(cmax - cmin or 1)) + low
    return (scaled.clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    *,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Any:
    data = np.asarray(arr)
    if np.iscomplexobj(data):
        raise ValueError("A complex array is not an image.")
    if data.ndim == 2:
        if mode == "F":
            return Image.fromarray(data.astype(np.float32))
        modes = ["L"]
    else:
        axes = [axis for size in (3, 4) for axis in range(data.ndim) if data.shape[axis] == size]
        if data.ndim != 3 or not axes:
            raise ValueError(f"An image has two axes, or three with 3 or 4 channels: {data.shape}")
        data = np.moveaxis(data, axes[0] if channel_axis is None else channel_axis, 2)
        modes = {3: ["RGB", "YCbCr"], 4: ["RGBA", "CMYK"]}.get(data.shape[2], [])
    if not modes or mode not in (None, *modes):
        raise ValueError(f"The mode {mode!r} is not supported for the shape {data.shape}.")
    pixels = bytescale(data, cmin, cmax, high, low).tobytes()
    return Image.frombytes(mode or modes[0], data.shape[1::-1], pixels)


def fromimage(im: Any, flatten: bool = False, mode: str | None = None) -> Any:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    return np.array(im)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> Any:
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Any:
    """`size` is a percentage, a fraction, or the height and width."""
    image = toimage(arr, mode=mode)
    if isinstance(size, (numbers.Integral, float, np.floating)):
        factor = int(size) / 100 if isinstance(size, numbers.Integral) else size
        size = int(image.height * factor), int(image.width * factor)
    return fromimage(image.resize((size[1], size[0]), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Any:
    return fromimage(toimage(arr).rotate(angle, _FILTERS[interp]))
