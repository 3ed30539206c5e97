"""A descriptor as a QR code, for a label on the scope's case. It holds the rig file as JSON."""

import json
from pathlib import Path

import cv2
import numpy as np
import zxingcpp

from ssle_calib_ros.lenses.library import portable
from ssle_common.errors import InputError
from ssle_common.rig import Optics, optics_content, parse_optics
from ssle_common.sources import read_image

MODULE_PX = 8


def qr_png(optics: Optics) -> bytes:
    text = json.dumps(optics_content(portable(optics), brief=True), separators=(",", ":"))
    try:
        code = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"the descriptor's {len(text)} bytes do not fit in a QR code") from error
    picture = np.asarray(zxingcpp.write_barcode_to_image(code, MODULE_PX))
    return cv2.imencode(".png", picture)[1].tobytes()


def read_qr(path: Path) -> Optics:
    """From a photograph or a scan. Raises `InputError`."""
    codes = zxingcpp.read_barcodes(read_image(path), zxingcpp.BarcodeFormat.QRCode)
    texts = {code.text for code in codes if '"format_version"' in code.text}
    if len(texts) != 1:
        found = "several lenses' QR codes" if texts else "no QR code of a lens"
        raise InputError(f"{path}: the image shows {found}")
    try:
        content = json.loads(texts.pop())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: its QR code holds no lens descriptor") from error
    return parse_optics(content, path)
