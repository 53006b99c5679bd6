"""JPEG: tell a whole file from a cut one, whatever its last bytes, and decode at reduced scale.

Given an end marker, libjpeg paints whatever is missing grey. Given none, it may wait for more bytes
though it has every pixel. So the marker itself says nothing.
"""

import io
import re

from PIL.ImageFile import ImageFile

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")  # any that ends a scan's data
_READ_AHEAD = bytes(8)  # the decoder fills a 64-bit buffer, though it needs no more bits


class Jpeg:
    def __init__(self, image: ImageFile, data: bytes) -> None:
        assert image.fp is not None
        self._image, self._data = image, data
        self._header = data[: image.fp.tell()]  # ends with the header of the first scan
        channels = len(image.getbands())
        has_every_channel = self._header[-8 - 2 * channels :].startswith(b"\xff\xda")
        self._one_scan = has_every_channel and not image.info.get("progressive")
        self._lossless = self._has_frame(rb"\xc3\xcb")

    def _has_frame(self, kinds: bytes) -> bool:
        return re.search(rb"\xff[%b]\0[\x0b\x11\x14]\x08" % kinds, self._header) is not None

    def draft(self, min_side: int) -> float:
        """Have it decoded at down to an eighth of its size; return the bytes held per pixel."""
        image = self._image
        pixels = image.width * image.height
        # libjpeg cannot scale a lossless JPEG, and would overrun the rows that Pillow gives it.
        if not self._lossless:
            image.draft(None, (min_side, min_side))
        output = 4 * image.width * image.height / pixels
        if self._one_scan:
            return output
        # With several scans, every 16-bit coefficient is kept until the last one.
        samples = [across * down for _, across, down, _ in image.layer]  # type: ignore[attr-defined]
        return output + 2 * float(sum(samples) / max(samples))

    def require_whole(self) -> None:
        """Raise, or see that loading will, unless the file has all its pixels."""
        data, start = self._data, len(self._header)
        if self._one_scan and not self._has_frame(rb"\xc9\xcb"):  # arithmetic codes need the end
            # With no marker, the decoder runs out of data exactly if pixels are missing.
            marker = _MARKER.search(data, start)
            scan = memoryview(data)[: marker.start()] if marker else _trimmed(data)
            data = b"".join([scan, _READ_AHEAD])  # in one copy
        else:
            if data.find(_END, start) < 0:
                data = _trimmed(data) + _END
            if not self._lossless:
                _check_scans(data, len(self._image.getbands()))
        self._image.fp = io.BytesIO(data)


def _trimmed(data: bytes) -> bytes:
    """Without half an end marker, or the zeros that an unfinished download leaves."""
    data = data.removesuffix(b"\xff")
    return data.rstrip(b"\0") if data.endswith(bytes(64)) else data


def _check_scans(data: bytes, channels: int) -> None:
    """Pillow drops the warning that libjpeg gives for a scan that ends early."""
    import simplejpeg

    try:
        space = "CMYK" if channels == 4 else "GRAY"
        simplejpeg.decode_jpeg(data, space, min_width=1, min_height=1, strict=True)
    except ValueError as error:  # its other complaints are about flaws that viewers forgive
        if re.search(r"(?i)premature end|instead of RST", str(error)):
            raise
