"""Image files: their pixels, and the cache of decoded ones."""

from cnnspec.data.images.pixels import as_shown

__all__ = ["as_shown"]
