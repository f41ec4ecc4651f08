"""The README's bar chart."""

from html import escape

WIDTH, LABELS, BAR, LINE = 720, 130, 500, 26
STYLE = """
    text { font: 14px system-ui, sans-serif; fill: #1f2328 }
    .title { font-weight: 600 }
    .back { fill: #fff } .ours { fill: #1a7f64 } .peer { fill: #afb8c1 }
    @media (prefers-color-scheme: dark) {
        text { fill: #e6edf3 }
        .back { fill: #0d1117 } .ours { fill: #3fb996 } .peer { fill: #57606a }
    }"""


def draw(groups: dict[str, dict[str, float]]) -> str:
    """Rates by title and contender, ours first. Each group has its scale."""
    shapes, y = [], 4
    for title, rates in groups.items():
        y += LINE
        shapes.append(f'<text class="title" x="12" y="{y}">'
                      f"{escape(title)}, events a second</text>")
        for n, (label, rate) in enumerate(rates.items()):
            y += LINE
            width = round(BAR * rate / max(rates.values()))
            shapes += [
                f'<text x="{LABELS - 10}" y="{y}" text-anchor="end">'
                f"{escape(label)}</text>",
                f'<rect class="{"peer" if n else "ours"}" x="{LABELS}"'
                f' y="{y - 14}" width="{width}" height="18" rx="2"/>',
                f'<text x="{LABELS + width + 8}" y="{y}">'
                f"{round(rate, -2):,.0f}</text>"]
        y += LINE // 2
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}"'
        f' viewBox="0 0 {WIDTH} {y + 8}">',
        "<title>Hookwell beside its peers</title>", f"<style>{STYLE}</style>",
        '<rect class="back" width="100%" height="100%"/>', *shapes, "</svg>\n"])
