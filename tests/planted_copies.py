"""Copies of an image, as they turn up in datasets. `python -m tests.planted_copies BENCHMARK OTHER...` measures."""

import io
import itertools
import random
import sys
import time
from pathlib import Path

import av
from PIL import ExifTags, Image, ImageOps

from groundmill.imaging.frame_encoding import make_frame, shared_image
from groundmill.imaging.perceptual_hashes import perceptual_hash
from groundmill.records.labels import EpisodeLabels, Keyframe
from groundmill.records.recording import CameraGeometry
from groundmill.release.exclusion.findings import Findings
from groundmill.release.exclusion.loading import hash_benchmark
from groundmill.release.exclusion.matching import BenchmarkHashes, Benchmarks
from groundmill.release.select.duplicates import HeldOutImage, HeldOutImages
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.files.images import decode_picture, is_plain_rgb


def encoded(image, image_format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def turned_with_tag(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def through_video(image, crf):
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=10, options={"crf": str(crf), "threads": "1"})
        stream.width, stream.height = image.size
        for frame in (av.VideoFrame.from_image(image), None):
            container.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue())) as container:
        return encoded(next(container.decode(video=0)).to_image(), "BMP")


def scaled(image, share, resample=Image.Resampling.BICUBIC):
    return image.resize((int(image.width * share), int(image.height * share)), resample)


def cropped(image, left=0.0, top=0.0, right=0.0, bottom=0.0):
    width, height = image.size
    return image.crop(
        [round(each) for each in (left * width, top * height, (1 - right) * width, (1 - bottom) * height)]
    )


def cropped_at_random(image):
    chance = random.Random(image.resize((4, 4)).tobytes())
    return cropped(image, *(chance.uniform(0, 0.1) for _ in range(4)))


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
    "25%, JPEG 30": lambda picture: encoded(scaled(picture, 0.25), quality=30),
    "1% cropped": lambda picture: encoded(cropped(picture, right=0.01)),
    "5% cropped": lambda picture: encoded(cropped(picture, right=0.05)),
    "10% cropped from every side": lambda picture: encoded(cropped(picture, 0.1, 0.1, 0.1, 0.1)),
    "0 to 10% from each side": lambda picture: encoded(cropped_at_random(picture)),
    "the same, mirrored, 50%": lambda picture: encoded(scaled(ImageOps.mirror(cropped_at_random(picture)), 0.5)),
    "padded to 224 x 224 in white": lambda picture: encoded(ImageOps.pad(picture, (224, 224), color="white")),
    "in a grey frame": lambda picture: encoded(ImageOps.expand(picture, 40, (124, 116, 104))),
    "padded to a square": lambda picture: encoded(ImageOps.pad(picture, (640, 640))),
    "turned, with no tag": lambda picture: encoded(picture.transpose(Image.Transpose.ROTATE_90)),
}
BEYOND = {
    "cropped, then padded": lambda picture: encoded(ImageOps.pad(cropped_at_random(picture), (512, 512))),
    "20% cropped": lambda picture: encoded(cropped(picture, right=0.2)),
}


def frame_of(content, path="00.jpg", frame_index=0):
    """As the lake would store that file."""
    keyframe, own = Keyframe(frame_index, 0.0, "start", ""), content if is_plain_rgb(content) else None
    image = decode_picture(content, path)
    return make_frame(EpisodeLabels("source", "0"), "image", keyframe, image, path, CameraGeometry(), encoded=own)


def others_in(folder):
    """By file: each image, and ten frames of each video."""
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".jpg", ".png"):
            yield path, [path.read_bytes()]
        elif path.suffix == ".mp4":
            with av.open(str(path)) as video:
                step = max(1, min(video.streams.video[0].frames, 300) // 10)
                frames = itertools.islice(video.decode(video=0), 0, 10 * step, step)
                yield path, [encoded(each.to_image(), quality=92) for each in frames]


def hashes_of(name, contents):
    found = Findings()
    for content in contents:
        found.add_image(decode_picture(content, name))
    whole, windows = (bytes.fromhex("".join(each)) for each in (itertools.chain(*found.pictures), found.windows))
    return BenchmarkHashes(name, (), len(found.pictures), 0, whole, (), (), (), windows)


def report(title, trials):
    matched, seconds = [], 0.0
    for benchmarks, content in trials:
        frame = frame_of(content)
        phash, start_s = perceptual_hash(shared_image(frame.image)), time.process_time()
        matched.append(bool(benchmarks.match_frame(frame, phash)))
        seconds += time.process_time() - start_s
    print(f"{title}: {sum(matched)} of {len(matched)} matched, {1000 * seconds / len(matched):.1f} ms each", flush=True)


def measure(benchmark, *other_folders):
    own = hash_benchmark(DatasetSettings(name="benchmark", path=str(benchmark))).hashes
    benchmarks = Benchmarks([own])
    originals = [decode_picture(path.read_bytes(), path.name) for path in sorted(benchmark.glob("images/*.jpg"))]
    for title, copy in (COPIES | BEYOND).items():
        report(title, ((benchmarks, copy(each)) for each in originals))
    others = dict(pair for folder in other_folders for pair in others_in(folder))
    report("other images", ((benchmarks, content) for contents in others.values() for content in contents))
    # Harder: other episodes of the same fixed cameras are among these.
    videos = {path: hashes_of(str(path), contents) for path, contents in others.items() if path.suffix == ".mp4"}
    rivals = ((path, Benchmarks([each for other, each in videos.items() if other != path])) for path in videos)
    report("frames, against all other videos", ((rest, content) for path, rest in rivals for content in others[path]))
    crops = (encoded(cropped_at_random(decode_picture(others[path][-1], path.name))) for path in videos)
    report("a cropped frame of each video", zip(itertools.repeat(Benchmarks(list(videos.values()))), crops))
    measure_split({str(path): others[path] for path in videos})


def measure_split(videos):
    """With every video held out."""
    held = HeldOutImages(HeldOutImage.of("", name, 0, each) for name, own in videos.items() for each in own)

    def originals(content):
        frame = frame_of(content)
        return {each.episode for each in held.same_as(frame, perceptual_hash(frame.decode_image()))}

    caught = [
        name in originals(through_video(decode_picture(each, name).resize((256, 256)), 30))
        for name, own in videos.items()
        for each in own[::5]
    ]
    confused = [bool(originals(each) - {name}) for name, own in videos.items() for each in own]
    print(f"held-out frames at 256 x 256, H.264 at CRF 30: {sum(caught)} of {len(caught)} matched")
    print(f"frames taken for another video's: {sum(confused)} of {len(confused)}")


if __name__ == "__main__":
    measure(*(Path(argument).resolve() for argument in sys.argv[1:]))
