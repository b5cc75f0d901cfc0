"""Copies of a picture, as they turn up in datasets. `python -m tests.planted_copies BENCHMARK OTHERS` measures them."""

import io
import sys
from pathlib import Path

import av
from PIL import ExifTags, Image, ImageOps

from groundmill.frames import make_frame
from groundmill.recordings import CameraGeometry
from groundmill.records import EpisodeLabels, Keyframe
from groundmill.release.exclusion import Benchmarks, hash_benchmark
from groundmill.release.picture_hashes import as_array, distances, perceptual_hash
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.pictures import decode_picture, is_plain_rgb


def encoded(picture, image_format="JPEG", **options):
    file = io.BytesIO()
    picture.save(file, image_format, **options)
    return file.getvalue()


def turned_with_tag(picture):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(picture.transpose(Image.Transpose.ROTATE_90), exif=exif)


def through_video(picture, crf):
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=10, options={"crf": str(crf), "threads": "1"})
        stream.width, stream.height = picture.size
        for frame in (av.VideoFrame.from_image(picture), None):
            container.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue())) as container:
        return encoded(next(container.decode(video=0)).to_image(), "BMP")


def scaled(picture, share, resample=Image.Resampling.BICUBIC):
    return picture.resize((int(picture.width * share), int(picture.height * share)), resample)


def cropped(picture, share):
    return picture.crop((0, 0, int(picture.width * (1 - share)), picture.height))


COPIES = {
    "50%": lambda picture: encoded(scaled(picture, 0.5)),
    "150%": lambda picture: encoded(scaled(picture, 1.5)),
    "224 x 224": lambda picture: encoded(picture.resize((224, 224))),
    "640 x 360": lambda picture: encoded(picture.resize((640, 360))),
    "50%, nearest neighbour": lambda picture: encoded(scaled(picture, 0.5, Image.Resampling.NEAREST)),
    "JPEG 95": lambda picture: encoded(picture, quality=95),
    "JPEG 60": lambda picture: encoded(picture, quality=60),
    "JPEG 30": lambda picture: encoded(picture, quality=30),
    "PNG": lambda picture: encoded(picture, "PNG", compress_level=1),
    "H.264 at CRF 23": lambda picture: through_video(picture, 23),
    "H.264 at CRF 35": lambda picture: through_video(picture, 35),
    "mirrored": lambda picture: encoded(ImageOps.mirror(picture)),
    "mirrored, 50%, JPEG 30": lambda picture: encoded(scaled(ImageOps.mirror(picture), 0.5), quality=30),
    "turned, with an EXIF tag": turned_with_tag,
}
ALTERED = {
    "25%, JPEG 30": lambda picture: encoded(scaled(picture, 0.25), quality=30),
    "1% cropped": lambda picture: encoded(cropped(picture, 0.01)),
    "5% cropped": lambda picture: encoded(cropped(picture, 0.05)),
    "padded to a square": lambda picture: encoded(ImageOps.pad(picture, (640, 640))),
    "turned, with no tag": lambda picture: encoded(picture.transpose(Image.Transpose.ROTATE_90)),
}


def frame_of(content, path="00.jpg", frame_index=0):
    """As the lake would store that file."""
    keyframe, own = Keyframe(frame_index, 0.0, "start", ""), content if is_plain_rgb(content) else None
    picture = decode_picture(content, path)
    return make_frame(EpisodeLabels("source", "0"), "image", keyframe, picture, path, CameraGeometry(), encoded=own)


def measure(benchmark, others):
    hashes = hash_benchmark(DatasetSettings(name="benchmark", path=str(benchmark))).hashes
    benchmarks, known = Benchmarks([hashes]), as_array(hashes.perceptual_hashes)

    def report(title, contents):
        frames = ((frame, perceptual_hash(frame.picture())) for frame in map(frame_of, contents))
        found = [(bool(benchmarks.match_frame(*each)), distances(each[1], known).min()) for each in frames]
        matched, bits = zip(*found, strict=True)
        print(f"{title}: {sum(matched)} of {len(found)} matched, at {min(bits)} to {max(bits)} bits", flush=True)

    originals = [path.read_bytes() for path in sorted(benchmark.glob("images/*.jpg"))]
    report("exact", originals)
    for title, copy in (COPIES | ALTERED).items():
        report(title, (copy(decode_picture(content, title)) for content in originals))
    report("other pictures", (path.read_bytes() for path in others.rglob("*") if path.suffix in (".jpg", ".png")))


if __name__ == "__main__":
    measure(*(Path(argument).resolve() for argument in sys.argv[1:]))
