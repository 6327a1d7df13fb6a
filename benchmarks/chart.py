"""Draws the first table of docs/performance.md: python benchmarks/chart.py"""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| ([^|]+) \|[^|]+\| ([A-Za-z ]+):[^|]+\| \**([\d.]+)×", re.MULTILINE)
EVEN, PER_DOUBLING, STEP = 560, 62, 26

rows = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
bottom = 44 + STEP * len(rows)
parts = [
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {bottom + 12}" '
    'font-family="sans-serif" font-size="13" fill="#1b1f27">',
    '<rect width="100%" height="100%" fill="#fff"/>',
    f'<text x="{EVEN - 8}" y="22" text-anchor="end">← the peer is ahead</text>',
    f'<text x="{EVEN + 8}" y="22">fanfold is ahead, on a log scale →</text>',
]
for at, (work, peer, times) in enumerate(rows):
    y, length = 40 + STEP * at, math.log2(float(times)) * PER_DOUBLING
    colour = "#3457d5" if length > 0 else "#b82a2a"
    parts += [
        f'<text x="12" y="{y + 13}">{escape(work)} <tspan fill="#596170">({peer})</tspan></text>',
        f'<rect x="{EVEN + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="17" '
        f'fill="{colour}"/>',
        f'<text x="{EVEN + max(length, 0) + 6:.0f}" y="{y + 13}">{times}×</text>',
    ]
parts.append(f'<path d="M{EVEN} 10V{bottom}" stroke="#596170"/></svg>\n')
(DOCS / "images" / "performance.svg").write_text("\n".join(parts), encoding="utf-8")
