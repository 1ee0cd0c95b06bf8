"""The pieces of a report's one HTML file. It has no script, and loads nothing from anywhere."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from competitor.report import charts

MARK = '<meta name="generator" content="competitor report">'
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2.2rem }
img { width: 100% } video { width: 480px; max-width: 100% } p { color: #4a5568 }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #e2e8f0 }
summary { cursor: pointer; margin-top: 1rem }
"""


Sections = Mapping[str, Sequence[str]]  # markup, by heading


def document(title: str, sections: Sections) -> str:
    body = "\n".join(
        f"<h2>{escape(name)}</h2>\n" * bool(name) + "".join(parts)
        for name, parts in sections.items()
    )
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{MARK}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{body}\n</body></html>\n"
    )


def chart(kind: charts.Chart, subject: Any, words: str) -> str:
    source = _inline("image/svg+xml", charts.draw(kind, subject, "svg"))
    return f'<img alt="{escape(words)}" src="{source}">'


def video(mp4: bytes) -> str:
    return f'<video controls loop muted src="{_inline("video/mp4", mp4)}"></video>'


def table(heading: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>\n"

    lines = line("th", heading) + "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table>{lines}</table></div>'


def text(words: str) -> str:
    return f"<p>{escape(words)}</p>"


def _inline(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
