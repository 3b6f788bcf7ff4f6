"""Turns a terminal's contents into a PNG.

    tmux capture-pane -e -p | python tools/screenshot.py docs/dashboard.png

Needs pillow, pyte and DejaVu Sans Mono. Braille, blocks and lines are drawn here, because a font's do not tile.
"""

import argparse
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import pyte
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, ...]

# A cell in pixels. Everything is drawn at twice the size and scaled down, which smooths the curves.
WIDTH, HEIGHT, FONT_SIZE, MARGIN, STROKE, OVERSAMPLE = 24, 48, 40, 48, 4, 2
PAPERS = {"dark": ("e4e4e8", "111217"), "light": ("202024", "fcfcfa")}
NAMES = ["black", "red", "green", "brown", "blue", "magenta", "cyan", "white"]
NORMAL = ["000000", "cd3131", "0dbc79", "c9a10a", "2472c8", "bc3fbc", "11a8cd", "e5e5e5"]
BRIGHT = ["666666", "f14c4c", "23d18b", "f5f543", "3b8eea", "d670d6", "29b8db", "ffffff"]
PALETTE = dict(zip(NAMES + [f"bright{name}" for name in NAMES], NORMAL + BRIGHT, strict=True))
# The arms of each line character: left, right, up and down.
LINES = {"─": "lr", "━": "lr", "│": "ud", "┤": "lud", "├": "rud", "┼": "lrud", "└": "ru", "┬": "lrd", "┴": "lru"}
CORNERS = {"╭": (1, 1), "╮": (-1, 1), "╰": (1, -1), "╯": (-1, -1)}
SHADES = {"░": 0.25, "▒": 0.5, "▓": 0.75}
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]


def dim_as_blink(match: re.Match[str]) -> str:
    """pyte has no dim, so it is carried in the blink attribute, which sconce does not use."""
    codes, kept = match[1].split(";"), []
    while codes:
        code = codes.pop(0)
        if code in ("38", "48") and codes:
            length = 2 if codes[0] == "5" else 4
            kept += [code, *codes[:length]]
            del codes[:length]
        else:
            kept.append({"2": "5", "22": "22;25"}.get(code, code))
    return f"\x1b[{';'.join(kept)}m"


def read(capture: str) -> Any:
    rows = re.sub(r"\x1b\[([\d;]*)m", dim_as_blink, capture).removesuffix("\n").split("\n")
    plain = (re.sub(r"\x1b\[[\d;:]*m", "", row) for row in rows)
    columns = max(sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in row) for row in plain)
    screen = pyte.Screen(max(columns, 1), len(rows))
    pyte.Stream(screen).feed("\r\n".join(rows))
    return screen


def colour(name: str, default: str) -> Colour:
    return tuple(bytes.fromhex(default if name == "default" else PALETTE.get(name, name)))


def mix(ink: Colour, paper: Colour, share: float) -> Colour:
    return tuple(round(a * share + b * (1 - share)) for a, b in zip(ink, paper, strict=True))


def draw_shape(draw: Any, symbol: str, x: int, y: int, ink: Colour, paper: Colour) -> bool:
    """Returns whether `symbol` is one of those that are drawn without the font."""

    def box(left: float, top: float, right: float, bottom: float, fill: Colour = ink) -> None:
        draw.rectangle((x + left, y + top, x + right - 1, y + bottom - 1), fill=fill)

    code, middle, centre = ord(symbol[0]), HEIGHT // 2, WIDTH // 2
    half = STROKE if symbol == "━" else STROKE // 2
    if 0x2800 <= code <= 0x28FF:
        for bit, (column, row) in enumerate(BRAILLE_DOTS):
            if code >> bit & 1:
                left, top = x + column * centre + 1, y + row * HEIGHT // 4 + 1
                draw.rounded_rectangle((left, top, left + centre - 3, top + centre - 3), radius=2, fill=ink)
    elif 0x2581 <= code <= 0x2588:
        box(0, HEIGHT - HEIGHT * (code - 0x2580) // 8, WIDTH, HEIGHT)
    elif 0x2589 <= code <= 0x258F:
        box(0, 0, WIDTH * (0x2590 - code) // 8, HEIGHT)
    elif symbol in "■□":
        square = (x + 2, y + middle - centre + 2, x + WIDTH - 3, y + middle + centre - 3)
        draw.rectangle(square, fill=ink if symbol == "■" else None, outline=ink, width=STROKE)
    elif symbol in SHADES:
        box(0, 0, WIDTH, HEIGHT, mix(ink, paper, SHADES[symbol]))
    elif symbol in LINES:
        arms = LINES[symbol]
        box(0 if "l" in arms else centre - half, middle - half, WIDTH if "r" in arms else centre + half, middle + half)
        box(centre - half, 0 if "u" in arms else middle - half, centre + half, HEIGHT if "d" in arms else middle + half)
    elif symbol in CORNERS:
        across, down = CORNERS[symbol]
        pivot_x, pivot_y, reach = x + centre + across * centre, y + middle + down * centre, centre + half
        start = {(1, 1): 180, (-1, 1): 270, (-1, -1): 0, (1, -1): 90}[across, down]
        bounds = (pivot_x - reach, pivot_y - reach, pivot_x + reach - 1, pivot_y + reach - 1)
        draw.arc(bounds, start, start + 90, fill=ink, width=STROKE)
        top = middle + centre if down > 0 else 0
        box(centre - half, top, centre + half, top + middle - centre)
    else:
        return False
    return True


def render(screen: Any, paper_name: str) -> Any:
    foreground, background = PAPERS[paper_name]
    size = (screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, colour("default", background))
    draw = ImageDraw.Draw(image)
    fonts = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", FONT_SIZE) for weight in ("", "-Bold")]
    for row in range(screen.lines):
        # From the right, so that no background covers the second half of a wide character.
        for column in reversed(range(screen.columns)):
            cell, x, y = screen.buffer[row][column], MARGIN + column * WIDTH, MARGIN + row * HEIGHT
            ink, paper = colour(cell.fg, foreground), colour(cell.bg, background)
            if cell.reverse:
                ink, paper = paper, ink
            if cell.blink:
                ink = mix(ink, paper, 0.55)
            draw.rectangle((x, y, x + WIDTH - 1, y + HEIGHT - 1), fill=paper)
            if cell.data.strip() and not draw_shape(draw, cell.data, x, y, ink, paper):
                draw.text((x, y + HEIGHT * 0.79), cell.data, font=fonts[cell.bold], fill=ink, anchor="ls")
            if cell.underscore:
                draw.rectangle((x, y + HEIGHT - STROKE, x + WIDTH - 1, y + HEIGHT - 2), fill=ink)
    return image.reduce(OVERSAMPLE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("png", type=Path)
    parser.add_argument("--background", choices=PAPERS, default="dark")
    options = parser.parse_args()
    capture = sys.stdin.buffer.read().decode(errors="replace")
    if not capture.strip():
        parser.error("nothing came in. Pipe `tmux capture-pane -e -p` into it.")
    render(read(capture), options.background).save(options.png, optimize=True)


if __name__ == "__main__":
    main()
