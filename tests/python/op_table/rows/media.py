import numpy as np

from op_table.row import Row, floats, ints

Y, X = np.mgrid[:19, :21]
PICTURE = np.stack([X * 12, Y * 13, (X * Y) % 256], -1).astype("uint8")


def jpeg(encoding=(), **decoding):
    return lambda tf, x: tf.image.decode_jpeg(tf.image.encode_jpeg(x, **dict(encoding)), **decoding)


def png(channels, dtype):
    return lambda tf, x: tf.image.decode_png(tf.image.encode_png(x), channels, tf.as_dtype(dtype))


def features(tf, audio):
    power = tf.raw_ops.AudioSpectrogram(
        input=audio, window_size=100, stride=70, magnitude_squared=True
    )
    return power, tf.raw_ops.Mfcc(
        spectrogram=power,
        sample_rate=16000,
        upper_frequency_limit=7000,
        lower_frequency_limit=20,
        filterbank_channel_count=20,
        dct_coefficient_count=7,
    )


ROWS = [
    *(
        Row(f"jpeg/{method}/{ratio}", jpeg(dct_method=method, ratio=ratio), PICTURE)
        for method in ["", "INTEGER_ACCURATE"]
        for ratio in [1, 2, 4, 8]
    ),
    Row("jpeg/plain_upscaling", jpeg(fancy_upscaling=False), PICTURE),
    Row("jpeg/to_gray", jpeg(channels=1), PICTURE),
    Row("jpeg/from_gray", jpeg(channels=3), PICTURE[:9, :9, :1]),
    Row("jpeg/progressive", jpeg({"progressive": True, "quality": 40}), PICTURE),
    Row("jpeg/full_chroma", jpeg({"chroma_downsampling": False}), PICTURE),
    Row("jpeg/bad_ratio", jpeg(ratio=3), PICTURE),
    Row("jpeg/two_channels", jpeg(), PICTURE[..., :2]),
    Row("jpeg/shape", lambda tf, x: tf.image.extract_jpeg_shape(tf.image.encode_jpeg(x)), PICTURE),
    *(
        Row(
            f"jpeg/crop/{window[0]}",
            lambda tf, x, w=window: tf.image.decode_and_crop_jpeg(tf.image.encode_jpeg(x), w),
            PICTURE,
        )
        for window in [[0, 0, 5, 7], [3, 17, 15, 4], [17, 2, 2, 9], [18, 0, 2, 2]]
    ),
    Row("jpeg/as_png", lambda tf, x: tf.image.decode_png(tf.image.encode_jpeg(x)), PICTURE),
    Row("png/as_jpeg", lambda tf, x: tf.image.decode_jpeg(tf.image.encode_png(x)), PICTURE),
    *(
        Row(f"png/{own}/{asked}", png(asked, "uint8"), ints(2, 3, own, high=256, dtype="uint8"))
        for own in [1, 2, 3, 4]
        for asked in [0, 1, 3, 4]
    ),
    *(
        Row(f"png/{own}/{asked}", png(0, asked), ints(2, 3, 3, high=high, dtype=own))
        for own, high in [("uint8", 256), ("uint16", 65536)]
        for asked in ["uint8", "uint16"]
    ),
    *(
        Row(
            f"wav/{channels}/{samples}",
            lambda tf, x, c=channels, n=samples: list(
                tf.audio.decode_wav(tf.audio.encode_wav(x, 8000), c, n)
            ),
            floats(5, 2),
            gradients=0,
        )
        for channels, samples in [(-1, -1), (1, 3), (3, 7)]
    ),
    Row("speech_features", features, floats(250, 1), gradients=0),
    # TensorFlow starts each channel with the samples left over from the one before.
    Row(
        "speech_features/stereo",
        features,
        floats(250, 2),
        gradients=0,
        reference=lambda tf, x: [
            tf.concat(pair, 0) for pair in zip(features(tf, x[:, :1]), features(tf, x[:, 1:]))
        ],
    ),
    Row("speech_features/short", features, floats(50, 1), gradients=0),
]
