#!/usr/bin/env python3
"""Put the results of speed.py into docs/benchmarks.md and the README, and draw docs/benchmarks.svg.

Only the text between each page's two markers is replaced.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
from html import escape
from pathlib import Path

from results import CALL_OVERHEAD_MS, PEERS, Results, Row, summary

DOCS = Path(__file__).resolve().parent.parent / "docs"
START, END = "<!-- results -->", "<!-- end of results -->"
SUITE_TITLES = {"fusion": "Fused subgraphs", "models": "Whole models", "networks": "Other networks"}

WIDTH, BARS_LEFT, BARS_WIDTH, LINE = 760, 190, 420, 20
AHEAD, BEHIND, INK = "#2166ac", "#d6604d", "#222"


def three_digits(ms: float | None) -> str:
    if ms is None:
        return ""
    return f"{ms:.{max(0, 2 - math.floor(math.log10(ms)))}f}"


def table(rows: list[Row]) -> str:
    peers = [peer for peer in PEERS if any(peer in row.peer_ms for row in rows)]
    titles = [PEERS[peer].title for peer in peers]
    header = ["Workload", "Fusewright", *titles, "Speed-up", "Floor", "Kernels"]
    header += ["Cold", "Warm", "ORT load"]
    lines = [header, ["---"] + ["--:"] * (len(header) - 1)]
    for row in rows:
        times = [row.ms, *(row.peer_ms.get(peer) for peer in peers)]
        gain = f"**{row.gain:.2f}**" if row.counts else f"({row.gain:.2f})"
        extras = [three_digits(row.floor_ms), str(row.kernels)]
        extras += map(three_digits, (row.compile_ms, row.warm_ms, row.ort_load_ms))
        lines.append([row.name, *map(three_digits, times), gain, *extras])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def headline(results: Results) -> str:
    lines = ["| | Times as fast (geometric mean) | At worst |", "|---|--:|--:|"]
    for suite, rows in results.suites().items():
        if gains := [row.gain for row in rows if row.counts]:
            title = SUITE_TITLES[suite].lower()
            link = f"[{len(gains)} {title}](docs/benchmarks.md#{title.replace(' ', '-')})"
            lines.append(f"| {link} | {statistics.geometric_mean(gains):.2f} | {min(gains):.2f} |")
    return "\n".join(lines)


def markdown(results: Results) -> str:
    parts = [f"{results.setup}.", "![Speed-up over the best peer, by workload](benchmarks.svg)"]
    for suite, rows in results.suites().items():
        parts += [f"### {SUITE_TITLES[suite]}", f"{summary(rows)}.", table(rows)]
    parts.append(
        "Times are in milliseconds. A speed-up in brackets is left out of the mean and the chart:\n"
        f"under {CALL_OVERHEAD_MS} ms, much of a peer's time is the call from Python."
    )
    return "\n\n".join(parts)


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(row: Row, y: int, scale: float) -> list[str]:
    length = row.gain * scale
    colour = AHEAD if row.gain >= 1 else BEHIND
    note = f"{row.gain:.2f}x {PEERS[row.best_peer].title}"
    return [
        label(BARS_LEFT - 8, y, row.name, 'text-anchor="end"'),
        f'<rect x="{BARS_LEFT}" y="{y - 11}" width="{length:.1f}" height="14" fill="{colour}"/>',
        label(BARS_LEFT + max(length, scale) + 6, y, note),
    ]


def chart(results: Results) -> str:
    scale = BARS_WIDTH / max([1.0, *(row.gain for row in results.rows if row.counts)])
    parity = f"{BARS_LEFT + scale:.1f}"
    shapes = []
    y = 0
    for suite, rows in results.suites().items():
        y += LINE * 3 // 2
        shapes.append(label(12, y, f"{SUITE_TITLES[suite]}: {summary(rows)}", 'font-weight="bold"'))
        top = y + 6
        for row in sorted((row for row in rows if row.counts), key=lambda row: -row.gain):
            y += LINE
            shapes += bar(row, y, scale)
        shapes.append(f'<path d="M{parity} {top}V{y + 6}" stroke="{INK}" stroke-dasharray="3 2"/>')
    y += LINE * 3 // 2
    shapes.append(label(BARS_LEFT, y, "Longer is faster. The dashed line is the best peer."))
    size = f'width="{WIDTH}" height="{y + LINE}"'
    font = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def with_results(page: Path, results: str) -> str:
    before, _, rest = page.read_text().partition(START)
    _, found, after = rest.partition(END)
    if not found:
        sys.exit(f"{page} lacks the markers {START} and {END}")
    return f"{before}{START}\n\n{results}\n\n{END}{after}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON file from speed.py")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the folder of benchmarks.md")
    args = parser.parse_args()
    page = args.docs / "benchmarks.md"
    try:
        results = Results.load(args.results)
        texts = {page: with_results(page, markdown(results))}
        if (readme := args.docs.resolve().parent / "README.md").exists():
            texts[readme] = with_results(readme, headline(results))
    except OSError as error:
        sys.exit(str(error))
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"{args.results} is not from speed.py: {error!r}")
    for file, text in texts.items():
        file.write_text(text)
    page.with_suffix(".svg").write_text(chart(results))
    print(f"wrote {', '.join(map(str, texts))} and the chart")


if __name__ == "__main__":
    main()
