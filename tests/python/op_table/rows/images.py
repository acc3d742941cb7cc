import numpy as np

from op_table.row import Row, floats, ints

RGB = floats(5, 6, 3, low=0, high=1)
BATCH = floats(2, 4, 3, 3, low=0, high=1)
BYTES = ints(4, 5, 3, high=256, dtype="uint8")
BOXES = np.float32([[0.1, 0.2, 0.8, 0.9], [0.9, -0.2, 0.3, 0.6], [0.15, 0.25, 0.8, 1]])


def call(name, *args, **keywords):
    return lambda tf, *inputs: getattr(tf.image, name)(*inputs, *args, **keywords)


def with_rank(function, rank):
    """TensorFlow mirrors the wrong axis of a batch whose rank it does not know."""

    def ranked(tf, image):
        image.set_shape([None] * rank)
        return function(tf, image)

    return ranked


ON_ANY_IMAGE = {
    "central_crop": [0.5],
    "crop_to_bounding_box": [1, 0, 2, 3],
    "pad_to_bounding_box": [1, 2, 7, 8],
    "resize_image_with_crop_or_pad": [3, 8],
    "resize_image_with_pad": [4, 9],
    "flip_left_right": [],
    "flip_up_down": [],
    "random_flip_left_right": [1],
    "random_flip_up_down": [2],
    "transpose": [],
    "rot90": [-1],
    "adjust_brightness": [0.3],
    "adjust_contrast": [1.7],
    "adjust_gamma": [2.0, 1.5],
    "adjust_hue": [-0.31],
    "adjust_saturation": [1.37],
    "rgb_to_grayscale": [],
    "per_image_standardization": [],
}

ROWS = [
    *(
        Row(
            f"{name}/{kind}",
            with_rank(call(name, *args), rank) if "flip" in name else call(name, *args),
            image,
        )
        for name, args in ON_ANY_IMAGE.items()
        for kind, image, rank in [("one", RGB, 3), ("batch", BATCH, 4)]
    ),
    *(
        Row(f"{name}/bytes", call(name, *ON_ANY_IMAGE[name]), BYTES)
        for name in ["adjust_brightness", "adjust_contrast", "adjust_hue", "rgb_to_grayscale"]
    ),
    *(Row(f"rot90/{k}", call("rot90", k), BYTES) for k in [0, 1, 2]),
    Row("random_brightness", call("random_brightness", 0.2, seed=1), RGB),
    Row("random_contrast", call("random_contrast", 0.2, 2, seed=1), RGB),
    Row("random_hue", call("random_hue", 0.2, seed=1), RGB),
    Row("random_saturation", call("random_saturation", 0.2, 2, seed=1), RGB),
    Row("adjust_hue/negative", call("adjust_hue", 0.4), floats(3, 3, 3)),
    Row("adjust_hue/gray", call("adjust_hue", 0.4), floats(3, 3, 1)),
    Row("adjust_saturation/negative", call("adjust_saturation", 0.4), floats(3, 3, 3)),
    Row("rgb_to_hsv", call("rgb_to_hsv"), RGB),
    Row("rgb_to_hsv/flat", call("rgb_to_hsv"), np.float32([[0, 0, 0], [1, 1, 1], [1, 1, 0]])),
    Row("rgb_to_hsv/empty", call("rgb_to_hsv"), floats(0, 3)),
    Row("hsv_to_rgb", call("hsv_to_rgb"), RGB),
    Row("grayscale_to_rgb", call("grayscale_to_rgb"), floats(2, 3, 1)),
    Row("crop_to_bounding_box/outside", call("crop_to_bounding_box", 4, 0, 2, 3), RGB),
    Row("pad_to_bounding_box/small", call("pad_to_bounding_box", 1, 0, 5, 6), RGB),
    *(
        Row(
            f"convert_image_dtype/{source}/{target}",
            lambda tf, x, target=target: tf.image.convert_image_dtype(x, tf.as_dtype(target), True),
            floats(9) if source == "float32" else ints(9, high=256, dtype=source),
        )
        for source in ["uint8", "int16", "float32"]
        for target in ["uint8", "int16", "float32"]
        if (source, target) != ("int16", "uint8")  # which TensorFlow cannot saturate
    ),
    Row(
        "convert_image_dtype/narrower",
        lambda tf, x: tf.image.convert_image_dtype(x, tf.uint8),
        ints(9, high=30000, dtype="int16"),
    ),
    Row("total_variation/one", call("total_variation"), RGB),
    Row("total_variation/batch", call("total_variation"), BATCH),
    Row("psnr", call("psnr", 1.0), BATCH, BATCH),
    Row("psnr/bytes", call("psnr", 255), BYTES, BYTES),
    Row("ssim", call("ssim", 1.0, 3), BATCH, BATCH, reference=call("ssim", 1.0, 3)),
    Row("crop_and_resize", call("crop_and_resize", [1, 0, 1], [3, 4]), BATCH, BOXES),
    Row("crop_and_resize/point", call("crop_and_resize", [1, 0, 1], [1, 1]), BATCH, BOXES),
    Row(
        "crop_and_resize/near",
        call("crop_and_resize", [1, 0, 1], [3, 2], "nearest", 7),
        BATCH,
        BOXES,
    ),
    Row("crop_and_resize/no_image", call("crop_and_resize", [1, 2, 1], [3, 4]), BATCH, BOXES),
    Row("draw_bounding_boxes", call("draw_bounding_boxes"), floats(1, 7, 6, 3), BOXES[None]),
    Row(
        "non_max_suppression", call("non_max_suppression", 9, 0.2, -1.0), floats(30, 4), floats(30)
    ),
    Row("non_max_suppression/none", call("non_max_suppression", 9), floats(0, 4), floats(0)),
    Row(
        "sample_distorted_bounding_box",
        lambda tf, boxes: [
            list(tf.image.sample_distorted_bounding_box([40 + 7 * i, 90 - 5 * i, 3], boxes, seed=i))
            for i in range(1, 13)
        ],
        BOXES[None, ::2],
        gradients=0,
    ),
]
