"""A benchmark's images and masks: checked when it loads, and decoded only when they are used."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PIL import ExifTags, Image

from groundmill.errors import Unreadable
from groundmill.evaluation.benchmarks.public.rules import Pixels
from groundmill.records.geometry import Size
from groundmill.sources.files.images import check_size, decode_picture, is_plain_rgb, open_image
from groundmill.util.hashing import sha256_bytes


@dataclass(frozen=True)
class BenchmarkImage:
    name: str
    read: Callable[[], bytes]
    sha256: str
    stored_size: Size
    size: Size  # as it is shown

    @classmethod
    def checked(cls, name: str, read: Callable[[], bytes]) -> "BenchmarkImage":
        content = read()
        try:
            with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as image:
                # PNG's own method would decode the pixels to look for the tag.
                turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                image.verify()
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise Unreadable(f"{name} is damaged, too large, or not an image") from error
        check_size(image.size, name)
        if image.format == "JPEG" and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):
            open_image(content, name)  # its last scan has no end mark, so it is probably cut short
        return cls(name, read, sha256_bytes(content), image.size, image.size[::-1] if turned else image.size)

    def under(self, mask: "BenchmarkImage") -> "BenchmarkImage":
        """A mask that was drawn on the unturned pixels overrules the EXIF tag."""
        return replace(self, size=self.stored_size) if mask.stored_size == self.stored_size else self

    def digest(self) -> str:
        return f"{self.sha256} {self.size[0]}x{self.size[1]}"

    def images(self) -> list[bytes]:
        if is_plain_rgb(content := self.read()):
            return [content]
        encoded = io.BytesIO()
        decode_picture(content, self.name, self.size).save(encoded, "PNG", compress_level=1)
        return [encoded.getvalue()]

    def as_mask(self, size: Size) -> Pixels:
        image = open_image(self.read(), self.name)
        image = image.convert("RGB" if image.mode in ("P", "RGB", "RGBA") else "L")
        return np.asarray(image.resize(size, Image.Resampling.NEAREST))
