"""Draws the rows that compare sandboxes. A dot stands for each, since the scale is logarithmic."""

import math

from table import COLUMNS, OURS, Row, rounded

LEFT, DECADE, DECADES, LINE = 110, 170, 3, 17


def draw_row(row: Row, top: int) -> list[str]:
    names = sorted((name for name in COLUMNS if name in row.values), key=row.scaled)
    parts = [f'<text x="8" y="{top}" font-weight="bold">{row.title.replace("`", "")}, against {row.reference}</text>']
    for index, name in enumerate(names, 1):
        x, y = LEFT + DECADE * (math.log10(row.scaled(name)) + 0.3), top + LINE * index
        colour = "#0b62d6" if name in OURS else "#777"
        parts.append(f'<text x="16" y="{y}">{name}</text><circle cx="{x:.0f}" cy="{y - 4}" r="4.5" fill="{colour}"/>')
        parts.append(f'<text x="{x + 9:.0f}" y="{y}">{rounded(row.scaled(name))}</text>')
    return parts


def draw(rows: list[Row]) -> str:
    parts, top = [], 20
    for row in rows:
        parts += draw_row(row, top)
        top += LINE * sum(name in row.values for name in COLUMNS) + 30
    for power in range(DECADES):
        x = LEFT + DECADE * (power + 0.3)
        parts.insert(0, f'<path d="M{x:.0f} 28V{top - 18}" stroke="#ddd"/>')
        parts.append(f'<text x="{x:.0f}" y="{top}" text-anchor="middle">{10**power} times</text>')
    size = f'width="{LEFT + DECADE * DECADES}" height="{top + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
