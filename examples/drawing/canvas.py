"""The colours of the scenes, and saving a figure."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

BACKGROUND = "#14181f"
FLOOR, EDGE = "#222936", "#394356"
DYES = ["#e4572e", "#f2a727", "#2aa8a0"]
LINEN = "#f6efe2"
STONE = "#7d8799"
WIDTH = 1150  # Of every picture, in pixels.


def save(figure: Figure, path: Path) -> None:
    """A PNG gets a palette, which makes it much smaller."""
    path.parent.mkdir(parents=True, exist_ok=True)
    dpi = WIDTH / figure.get_figwidth()
    if path.suffix.lower() == ".png":
        figure.savefig(pixels := io.BytesIO(), format="tiff", dpi=dpi)
        image = Image.open(pixels).convert("RGB")
        image.quantize().save(path, optimize=True)
    else:
        figure.savefig(path, dpi=dpi)
    print(f"Drew {path}")
