"""How much burned-in text `export` blanks, and how much else.

    python -m benchmarks.lettering FOLDER [--half 1]

FOLDER holds full-size radiographs. Each gets made-up lines of a name, an id and a date. The
detector was tuned on the even files (`--half 0`), so the odd ones measure it.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.tables import print_headings, print_row
from cxr_triage.export.lettering import find_lettering
from cxr_triage.imaging import read_full_depth

FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral")
LINES = ("EXAMPLE, PATIENT A", "Sample Person", "ID 00482913", "1957-03-21 F", "MRN 7731-B")
# The ink's level and opacity, and what is done to the lettered picture.
STYLES = {
    "white": (255, 1, None),
    "black": (0, 1, None),
    "white, turned on its side": (255, 1, "turn"),
    "white, then JPEG at quality 60": (255, 1, "jpeg"),
    "white, then blurred by 1 pixel in 1,000": (255, 1, "blur"),
    "white at 40% opacity": (255, 0.4, None),
}
# A line that differs less from its ground is not drawn there, since nobody could read it.
LEAST_CONTRAST = 40


def burn_in(picture, style, random):
    """The picture with each of `LINES` in a band of its own, and each line's ink."""
    level, opacity, after = STYLES[style]
    picture = np.rot90(picture) if after == "turn" else picture
    rows, columns = picture.shape
    lettered, inks = picture.astype(np.float32), []
    for band, text in enumerate(random.permutation(LINES)):
        path = Path(matplotlib.get_data_path(), "fonts/ttf", f"{random.choice(FONTS)}.ttf")
        font = ImageFont.truetype(path, round(rows * random.uniform(0.012, 0.04)))
        left = random.uniform(0, columns - font.getlength(text))
        layer = Image.new("L", (columns, rows))
        top = rows * (band + random.uniform(0, 0.7)) / len(LINES)
        ImageDraw.Draw(layer).text((left, top), text, 255, font)
        cover = np.asarray(layer) / np.float32(255)
        change = opacity * cover * (level - lettered)
        if np.quantile(abs(change[cover > 0.5]), 0.25) >= LEAST_CONTRAST:
            lettered += change
            inks.append(cover > 0.5)
    if after == "blur":
        lettered = cv2.GaussianBlur(lettered, (0, 0), rows / 1000)
    lettered = np.rint(lettered).astype(np.uint8)
    if after == "jpeg":
        lettered = cv2.imdecode(
            cv2.imencode(".jpg", lettered, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0
        )
    if after == "turn":
        return np.rot90(lettered, -1), [np.rot90(ink, -1) for ink in inks]
    return lettered, inks


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    hidden, blanked = defaultdict(list), []
    for path in sorted(options.folder.iterdir())[options.half :: 2]:
        picture = (read_full_depth(path.read_bytes()).pixels >> 8).astype(np.uint8)
        blanked.append(find_lettering(picture).mean())
        for style in STYLES:
            lettered, inks = burn_in(picture, style, random)
            mask = find_lettering(lettered)
            hidden[style] += [mask[ink].mean() for ink in inks]
    print_headings("lettering", "lines", "wholly blanked", "partly", "missed")
    for style, shares in hidden.items():
        counts = np.histogram(shares, [0, 0.01, 0.99, 1])[0][::-1]
        print_row(style, len(shares), *(f"{count / len(shares):.0%}" for count in counts))
    print(
        f"\nOf {len(blanked)} pictures as they came, {np.count_nonzero(blanked)} had something "
        f"blanked: {np.mean(blanked):.2%} of a picture on average, and {max(blanked):.2%} at most."
    )


if __name__ == "__main__":
    main()
