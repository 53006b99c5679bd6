"""Binary PBM, PGM and PPM files."""

from PIL.PpmImagePlugin import PpmImageFile


class NetpbmFile(PpmImageFile):
    """Leaves 16-bit samples as they are, for `depth`. Pillow would rescale each one in Python."""

    def _open(self) -> None:
        super()._open()
        (tile,) = self.tile
        if self.mode == "I":
            self._mode = "I;16B"
            self.tile = [tile._replace(codec_name="raw", args="I;16B")]
        elif isinstance(tile.args, tuple) and tile.args[-1] > 255:  # the largest sample allowed
            self.tile = [tile._replace(codec_name="raw", args="RGB;16B")]
