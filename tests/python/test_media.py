"""Image and sound files as people have them, damaged ones too, and their summaries."""

import struct
import zlib

import numpy as np
import pytest

import flowstone as tf

PICTURE = np.random.RandomState(0).randint(0, 256, (40, 18, 3)).astype("uint8")


@pytest.fixture
def run(session):
    return session.run


def bmp(rows, bits, palette=b"", top_first=False):
    height, width = rows.shape[:2]
    start = 54 + len(palette)
    header = struct.pack(
        "<2s8xIIiiHH24x", b"BM", start, 40, width, -height if top_first else height, 1, bits
    )
    lines = [row.tobytes() + bytes(-row.size % 4) for row in (rows if top_first else rows[::-1])]
    return header + palette + b"".join(lines)


def png(width, height, bits, kind, *chunks):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = (b"IHDR", struct.pack(">IIBB3x", width, height, bits, kind))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*c) for c in [header, *chunks, (b"IEND", b"")])


@pytest.mark.parametrize("top_first", [False, True])
def test_bmp_rows_and_channels_are_put_in_order(run, top_first):
    decoded = run(tf.image.decode_bmp(bmp(PICTURE[..., ::-1], 24, top_first=top_first)))
    np.testing.assert_array_equal(decoded, PICTURE)


def test_palettes_are_looked_up(run):
    file = bmp(np.uint8([[1, 0]]), 8, bytes([1, 2, 3, 0, 4, 5, 6, 0]))
    assert run(tf.image.decode_bmp(file)).tolist() == [[[6, 5, 4], [3, 2, 1]]]
    pixels = (b"IDAT", zlib.compress(b"\x00\x80"))
    file = png(2, 1, 1, 3, (b"PLTE", bytes(range(6))), (b"tRNS", b"\x09"), pixels)
    assert run(tf.image.decode_png(file)).tolist() == [[[3, 4, 5, 255], [0, 1, 2, 9]]]


def test_decode_image_goes_by_content(run):
    contents = tf.placeholder(tf.string, [])
    image = tf.image.decode_image(contents, 3)
    for file in run(tf.image.encode_png(PICTURE)), bmp(PICTURE[..., ::-1], 24):
        np.testing.assert_array_equal(run(image, {contents: file}), PICTURE)
    assert run(image, {contents: run(tf.image.encode_jpeg(PICTURE))}).shape == PICTURE.shape
    with pytest.raises(tf.errors.UnimplementedError, match="GIF"):
        run(image, {contents: b"GIF89a"})


def test_cut_files_are_refused_and_changed_ones_do_no_harm(run):
    contents = tf.placeholder(tf.string, [])
    image, sound = tf.image.decode_jpeg(contents), tf.audio.decode_wav(contents).audio
    generator = np.random.RandomState(1)
    for decoded, file in [
        (image, run(tf.image.encode_jpeg(PICTURE))),
        (image, run(tf.image.encode_jpeg(PICTURE, progressive=True))),
        (image, run(tf.image.encode_png(PICTURE))),
        (image, bmp(PICTURE, 24)),
        (sound, run(tf.audio.encode_wav(tf.ones([99, 2]), 8000))),
    ]:
        for length in range(0, len(file) - 4, 7):
            with pytest.raises(tf.errors.InvalidArgumentError):
                run(decoded, {contents: file[:length]})
            changed = file[:length] + generator.bytes(1) + file[length + 1 :]
            try:
                assert run(decoded, {contents: changed}).ndim == decoded.shape.ndims
            except tf.errors.InvalidArgumentError as error:
                assert decoded.op.name in error.message


def test_what_is_left_of_a_jpeg_can_be_asked_for(run):
    file = run(tf.image.encode_jpeg(PICTURE))
    whole = run(tf.image.decode_jpeg(file))
    np.testing.assert_array_equal(run(tf.image.decode_jpeg(file + b"trailer")), whole)
    for option in {"try_recover_truncated": True}, {"acceptable_fraction": 0.3}:
        part = run(tf.image.decode_jpeg(file[:-150], **option))
        assert part.shape == whole.shape
        np.testing.assert_array_equal(part[:14], whole[:14])


def test_a_batch_of_unknown_rank_is_mirrored_along_its_width(run):
    images = tf.placeholder(tf.uint8)
    mirrored = run(tf.image.flip_left_right(images), {images: PICTURE[None]})
    np.testing.assert_array_equal(mirrored[0], PICTURE[:, ::-1])


def test_absurd_sizes_are_refused(run):
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        run(tf.image.decode_png(png(900_000, 900_000, 8, 2, (b"IDAT", b"x"))))


def test_an_editors_chunks_in_a_wav_file_are_skipped(run):
    file = run(tf.audio.encode_wav([[0.5], [-0.25]], 8000))
    audio, rate = run(tf.audio.decode_wav(file[:12] + b"JUNK\x01\0\0\0x\0" + file[12:]))
    assert (audio.tolist(), rate) == ([[0.5], [-0.25]], 8000)


@pytest.mark.parametrize(
    ("values", "pixels"),
    [
        ([0, 0.3, 2, np.nan], [0, 38, 255, 255]),
        ([-1, -0.3, 0, 0.7, 2], [64, 108, 128, 172, 255]),
        ([0, 1e-7], [0, 0]),
    ],
)
def test_image_summaries_stretch_floats(run, values, pixels):
    summary = run(tf.summary.image("a", np.float32(values).reshape(1, 1, -1, 1)))
    (value,) = tf.Summary.FromString(summary).value
    assert value.tag == "a/image/0"
    assert run(tf.image.decode_png(value.image.encoded_image_string)).ravel().tolist() == pixels


def test_audio_and_text_summaries_have_tensorflows_bytes(run):
    assert run(tf.summary.text("a", tf.constant("hi"))) == (
        b"\n\x17\n\x01aB\x08\x08\x07\x12\x00B\x02hiJ\x08\n\x06\n\x04text"
    )
    assert run(tf.summary.audio("c", [[0.5, -2]], 8000, 1)) == (
        b'\nQ\n\x07c/audio2F\r\x00\x00\xfaE\x10\x01\x18\x02"0RIFF(\0\0\0WAVEfmt \x10\0\0\0\x01\0'
        b"\x01\0@\x1f\0\0\x80>\0\0\x02\0\x10\0data\x04\0\0\0\0@\0\x80*\taudio/wav"
    )


def test_the_projector_is_told_of_embeddings(tmp_path):
    projector = tf.contrib.tensorboard.plugins.projector
    config = projector.ProjectorConfig()
    config.embeddings.add().tensor_name = "words:0"
    with tf.summary.FileWriter(tmp_path) as writer:
        projector.visualize_embeddings(writer, config)
    written = (tmp_path / "projector_config.pbtxt").read_text()
    assert written == 'embeddings {\n  tensor_name: "words:0"\n}\n'
