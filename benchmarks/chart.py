"""A bar chart as SVG, with no background and colours that read on light and dark pages."""

from collections.abc import Mapping
from html import escape

WIDTH, LABELS, FIGURES = 800, 350, 60
ROW, BAR, HEADING = 28, 18, 40
# An image cannot know the page's theme. These have a contrast of 4 on both white and near-black.
INK, OURS, OTHERS = "#737b86", "#2f7de1", "#8c959f"


def bars(panels: Mapping[str, Mapping[str, float]], highlight: str) -> str:
    """Each panel has a title and a scale of its own. Our names start with `highlight`."""
    shapes, y = [], 0
    for title, values in panels.items():
        scale = (WIDTH - LABELS - FIGURES) / max(values.values())
        shapes.append(_text(LABELS, y + 24, title, 'font-weight="600"'))
        y += HEADING
        for name, value in sorted(values.items(), key=lambda item: -item[1]):
            ours = name.startswith(highlight)
            style = f'fill="{OURS}" font-weight="600"' if ours else ""
            length = round(value * scale)
            shapes += [
                _text(LABELS - 10, y + 14, name, f'text-anchor="end" {style}'),
                f'<rect x="{LABELS}" y="{y}" width="{length}" height="{BAR}" rx="2" '
                f'fill="{OURS if ours else OTHERS}"/>',
                _text(LABELS + length + 8, y + 14, f"{value:,.0f}", style),
            ]
            y += ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        f'viewBox="0 0 {WIDTH} {y}" role="img" fill="{INK}" font-size="15" '
        'font-family="system-ui, sans-serif">'
    )
    return "\n".join([head, f"<title>{escape('; '.join(panels))}</title>", *shapes, "</svg>", ""])


def _text(x: int, y: int, words: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
