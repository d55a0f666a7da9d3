"""Names a sound file of a kind that cnnspec does not read, so that it is never called damaged."""

import re
from contextlib import suppress
from pathlib import Path

_TO_PICTURES = "convert it to PNG, JPEG or TIFF"
_TO_ARRAYS = "save its arrays with `numpy.savez`, as `x` and `y`"
# The start of the file, what it is, and the way out.
_BY_CONTENT = (
    (rb".{128}DICM", "a DICOM file", "convert it to 16-bit PNG or TIFF"),
    (rb"\x80[\x02-\x05]", "a pickle, which is never opened because that could run code", _TO_ARRAYS),
    (rb"\x89HDF", "an HDF5 file", f"for data, {_TO_ARRAYS}"),
    (rb"MATLAB", "a MATLAB file", _TO_ARRAYS),
    (rb".{344}n[i+]1\0", "a NIfTI volume", _TO_ARRAYS),
    (rb"NRRD", "an NRRD volume", _TO_ARRAYS),
    (rb"SIMPLE  =", "a FITS file", _TO_PICTURES),
    (rb"\x93NUMPY", "a NumPy array", "put all samples in one array"),
    (rb"ARROW1", "an Arrow file", "save it as Parquet"),
    (rb"SQLite format", "an SQLite database", "export its table as CSV"),
    (rb"\xd0\xcf\x11\xe0", "an old Office file", "save it as `.xlsx` or `CSV UTF-8`"),
    (rb"Rar!|7z\xbc\xaf", "a RAR or 7z archive", "unpack it, and pass the folder"),
    (rb"%PDF", "a PDF", _TO_PICTURES),
    (rb"%!PS|\xc5\xd0\xd3\xc6", "a PostScript file", _TO_PICTURES),
    (rb"8BPS", "a Photoshop file", _TO_PICTURES),
    (rb"v/1\x01", "an OpenEXR picture", "convert it to float TIFF"),
    (rb"\xff\x0a|\0\0\0\x0cJXL", "a JPEG XL picture", _TO_PICTURES),
    (rb"....ftyp(mp4|isom|qt|M4V)|RIFF....AVI |\x1aE\xdf\xa3", "a video", "save its frames as pictures"),
    (rb"....TFL3", "a LiteRT model", "give the run that it came from"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the file itself", "run `git lfs pull`"),
    (rb"(?i)[^\0]{0,300}<svg", "an SVG drawing", _TO_PICTURES),
    (rb"(?i)\s*<(!doctype html|html)", "an HTML page", "its download failed; fetch it again"),
    (
        rb'[^\0]*"format": ?"graph-model"',
        "a TF.js graph model, which keeps no layers",
        "convert the Keras model it came from",
    ),
    (rb'[^\0]*"(modelTopology|layers-model)"', "a TF.js layers model", "`cnnspec import` reads it"),
)
_BY_SUFFIX = {
    **dict.fromkeys((".dng", ".cr2", ".cr3", ".nef", ".arw"), ("a camera raw file", _TO_PICTURES)),
    **dict.fromkeys((".dcm", ".dicom"), ("a DICOM file", "convert it to 16-bit PNG or TIFF")),
    **dict.fromkeys((".pt", ".pth", ".ckpt"), ("a PyTorch pickle, which is never opened", _TO_ARRAYS)),
    **dict.fromkeys((".pkl", ".pickle"), _BY_CONTENT[1][1:]),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".tfrec"), ("a TFRecord file", _TO_ARRAYS)),
    ".nii": ("a NIfTI volume", _TO_ARRAYS),
    ".jxl": ("a JPEG XL picture", _TO_PICTURES),
    ".arrow": ("an Arrow file", "save it as Parquet"),
    ".ods": ("an OpenDocument sheet", "save it as `.xlsx` or `CSV UTF-8`"),
    ".safetensors": ("a file of weights alone", "`--weights` starts a run from it"),
}


def foreign_kind(path: Path) -> tuple[str, str] | None:
    """What the file is, and what to do about it; None if that is not known."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(1024)
        by_content = (each[1:] for each in _BY_CONTENT if re.match(each[0], start, re.DOTALL))
        by_suffix = _BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix) if start else None
        return next(by_content, by_suffix)
    return None
