"""The races as an SVG: a panel of bars for each. It has no background, and suits light and dark."""

from collections.abc import Iterator, Sequence
from html import escape

from .contestants import PEERS
from .report import Section, duration

COLUMNS = 2
BAR_WIDTH = 190
ROW_HEIGHT = 21
CHARACTER_WIDTH = 7.5
CUT_AT = 3  # times the better peer; a longer bar would flatten the rest

# Each has a contrast of at least 3 to 1 with both white and near black.
INK = "#737d88"
PEER = "#868f99"
COLOURS = {"keyhole-plain": "#2f81f7", "keyhole-swap": "#d9690f"}


def draw(sections: Sequence[Section]) -> str:
    races = [section for section in sections if section.costs_us]
    names = {name for race in races for name in race.costs_us}
    indent = round(max(map(len, names), default=0) * CHARACTER_WIDTH) + 12
    panel_width, panel_height = indent + BAR_WIDTH + 150, (len(names) + 2) * ROW_HEIGHT
    width, height = COLUMNS * panel_width, -(-len(races) // COLUMNS) * panel_height + 44
    caption = "CPU per request, or latency, and its ratio to the better of HAProxy and nginx."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="13" fill="{INK}">',
        f"<title>{caption}</title>",
        f'<text x="8" y="18">{caption} Shorter is better.</text>',
    ]
    for number, race in enumerate(races):
        row, column = divmod(number, COLUMNS)
        x, y = 8 + column * panel_width, 52 + row * panel_height
        parts += [f'<g transform="translate({x} {y})">', *_panel(race, indent), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(race: Section, indent: int) -> Iterator[str]:
    costs = race.costs_us
    best = min((costs[peer] for peer in PEERS if peer in costs), default=0)
    shown = [c for name, c in costs.items() if name != "mitmproxy" or c <= CUT_AT * best]
    longest = max([*shown, 1]) * 1.1

    yield f'<text font-weight="bold" font-size="14">{escape(race.title)}</text>'
    for number, (name, cost) in enumerate(costs.items(), start=1):
        y = number * ROW_HEIGHT
        length = max(0, min(cost / longest, 1)) * BAR_WIDTH
        colour = COLOURS.get(name.split()[0], PEER)
        figure = duration(cost) + (f" · {cost / best:.2f}×" if best > 0 else "")
        yield f'<text x="{indent - 8}" y="{y}" text-anchor="end">{escape(name)}</text>'
        # A bar that runs off the scale breaks up at its end.
        dashes = f' stroke-dasharray="{BAR_WIDTH - 24} 4 4 4 4 4 4"' if cost > longest else ""
        line = f"M{indent} {y - 4}h{length:.1f}"
        yield f'<path d="{line}" stroke="{colour}" stroke-width="14"{dashes}/>'
        yield f'<text x="{indent + length + 6:.1f}" y="{y}">{figure}</text>'
