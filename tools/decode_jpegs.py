"""Copy a folder with its JPEGs decoded by libjpeg 9: ``python tools/decode_jpegs.py FROM TO``.

C-TPT's and O-TPT's environments decode with libjpeg 9e, and pip's Pillow with libjpeg-turbo, which
gives slightly different pixels. Run this where Pillow has the first; it needs no other package.
"""

import argparse
import shutil
import sys
from pathlib import Path

from PIL import Image, features


def copy_decoded(source: str, target: str) -> None:
    """Copy one file. A JPEG becomes a PNG under its old name, so that split files still find it."""
    if Path(source).suffix.lower() in (".jpg", ".jpeg"):
        with Image.open(source) as image:
            image.convert("RGB").save(target, "PNG", compress_level=1)
    else:
        shutil.copyfile(source, target)


def main(arguments: list[str]) -> None:
    """Make the copy, or stop with the reason."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a data root, or one dataset's folder")
    parser.add_argument("target", type=Path, help="a new folder")
    given = parser.parse_args(arguments)
    if features.check_feature("libjpeg_turbo"):
        sys.exit("This Pillow has libjpeg-turbo. book/from_tpt.md says how to get libjpeg 9.")
    if given.target.exists() or given.source.resolve() in given.target.resolve().parents:
        sys.exit(f"{given.target} must be a new folder, outside {given.source}.")
    try:
        shutil.copytree(given.source, given.target, copy_function=copy_decoded)
    except shutil.Error as error:  # It comes after all the other files have been copied.
        sys.exit("\n".join(f"Left out {file}: {cause}" for file, _, cause in error.args[0]))
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
