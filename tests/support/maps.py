"""Images whose pixels say where they lie, so that a crop of one shows its box."""

import io

import numpy as np
from PIL import Image


def saved(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def map_pixels(height=48, width=64):
    """Red grows from 0 to 255 across, and green downwards."""
    down, across = np.meshgrid(
        *((np.arange(n) + 0.5) * 255 / n for n in (height, width)), indexing="ij"
    )
    return np.stack([across, down, 0 * down], axis=2).round().astype(np.uint8)


def map_png(height=48, width=64):
    return saved(map_pixels(height, width))


def palette_png(labels):
    """Its colours are unlike its class numbers."""
    image = Image.fromarray(labels)
    image.putpalette(bytes(255 - each // 3 for each in range(768)))
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
