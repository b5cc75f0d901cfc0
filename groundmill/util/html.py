"""Self-contained HTML pages. Every template extends util/page.html.jinja, and everything put into one is escaped."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from groundmill.util.progress import printable

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent.parent), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters["thousands"] = "{:,}".format


def data_url(image: Image.Image, encoding: str = "jpeg") -> str:
    encoded = io.BytesIO()
    image.convert("RGB").save(encoded, encoding, quality=80)
    return f"data:image/{encoding};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def render(template: str, **content: object) -> str:
    """`template` is a path within the package."""
    return printable(_TEMPLATES.get_template(template).render(content))


def write_page(path: Path, template: str, **content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(template, **content), encoding="utf-8", errors="backslashreplace")
