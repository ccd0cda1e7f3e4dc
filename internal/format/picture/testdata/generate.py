"""Write one picture in the forms that Go cannot write: four flat quarters, 32 high and 64 wide when upright."""

import struct
from pathlib import Path

from PIL import Image

HERE = Path(__file__).parent
TURN = Image.Transpose
# What is done to the upright picture to store it under each EXIF orientation.
STORED = {
    2: TURN.FLIP_LEFT_RIGHT, 3: TURN.ROTATE_180, 4: TURN.FLIP_TOP_BOTTOM, 5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90, 7: TURN.TRANSVERSE, 8: TURN.ROTATE_270,
}


def main() -> None:
    quarters = Image.frombytes("RGB", (2, 2), bytes([200, 30, 30, 30, 200, 30, 0, 0, 0, 255, 255, 255]))
    picture = quarters.resize((64, 32), Image.Resampling.NEAREST)
    picture.convert("CMYK").save(HERE / "cmyk.jpg", quality=95, optimize=True)
    picture.save(HERE / "lossless.webp", lossless=True)
    clear = picture.convert("RGBA")
    clear.paste((0, 0, 255, 0), (32, 16, 64, 32))
    clear.save(HERE / "clear.png")
    clear.save(HERE / "clear.webp", quality=95)
    for orientation, turn in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        for extension in ["png", "jpg", "webp"] if orientation == 6 else ["png"]:
            picture.transpose(turn).save(HERE / f"turned-{orientation}.{extension}", exif=exif, quality=95)
    # The number 6 as 32 bits, and a WebP file that has JPEG's marker before its EXIF data.
    unusual = b"Exif\0\0II" + struct.pack("<HIHHHIII", 42, 8, 1, 0x0112, 4, 1, 6, 0)
    turned = picture.transpose(STORED[6])
    turned.save(HERE / "turned-long.png", exif=unusual)
    turned.save(HERE / "turned-marked.webp", exif=b"Exif\0\0" + unusual, lossless=True)


if __name__ == "__main__":
    main()
