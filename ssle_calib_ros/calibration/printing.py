"""A board as a page to print."""

import io
from pathlib import Path

import cv2
from PIL import Image, ImageDraw, ImageFont

from ssle_calib_ros.calibration.board import Board
from ssle_common.errors import InputError

PIXELS_PER_MM = 24
PAGES_MM = ((210, 297), (297, 420), (420, 594))
"""A4, A3 and A2."""
MARGIN_MM, RULER_MM = 18, 100


def board_page(board: Board, path: Path) -> bytes:
    """The smallest page that holds it, with a ruler, in the format that `path` names."""
    if path.suffix.lower() not in (".pdf", ".png"):
        raise InputError(f"{path}: the board is written as .pdf or .png")
    square_mm = 1000 * board.square_m
    sides_mm = sorted(1000 * board.points_m[:, :2].max(0) + 4 * square_mm + 2 * MARGIN_MM)
    fitting = (page for page in PAGES_MM if sides_mm[0] <= page[0] and sides_mm[1] <= page[1])
    if (page_mm := next(fitting, None)) is None:
        raise InputError("the board is larger than an A2 page: lower --square-mm")
    # A whole number of pixels to a square keeps all squares equal.
    square_px = max(round(square_mm * PIXELS_PER_MM), 32 if board.pattern == "charuco" else 12)
    scale = square_px / square_mm
    picture = board.draw(square_px)
    if picture.shape[1] > picture.shape[0]:
        picture = cv2.rotate(picture, cv2.ROTATE_90_CLOCKWISE)

    page = Image.new("1", (round(page_mm[0] * scale), round(page_mm[1] * scale)), 1)
    corner = ((page.width - picture.shape[1]) // 2, (page.height - picture.shape[0]) // 2)
    page.paste(Image.fromarray(picture > 127), corner)
    pen, left, top = ImageDraw.Draw(page), MARGIN_MM * scale, page.height - MARGIN_MM * scale
    pen.rectangle((left, top, left + RULER_MM * scale - 1, top + scale), 0)
    words = (
        f"--board {board.columns}x{board.rows} --square-mm {square_mm:g} --pattern {board.pattern}"
        f"    Print at 100%: the bar is {RULER_MM} mm."
    )
    pen.text((left, top + 2 * scale), words, 0, ImageFont.load_default(2.8 * scale))
    page.save(content := io.BytesIO(), path.suffix[1:].upper(), dpi=(25.4 * scale,) * 2)
    return content.getvalue()
