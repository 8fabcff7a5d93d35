"""One HTML file that needs no other, and runs no script."""

import base64
from collections.abc import Sequence
from html import escape

from hil import __version__
from hil.reporting.tables import Table

# Only a page that begins so is ever replaced by a newer report.
OPENING = (
    '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    '<meta name="generator" content="hil report">\n'
)

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin: 2.2rem 0 .4rem; }
img { width: 100%; } figure { margin: 0; break-inside: avoid; } figcaption, footer { color: #595959; }
footer { margin-top: 3rem; } summary { cursor: pointer; padding: .2rem 0; }
.scroll { overflow: auto; }
.notice { border-left: 4px solid #d55e00; background: #fdf1e8; padding: .5rem .8rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: .15rem .6rem; text-align: right; white-space: nowrap; }
thead th { border-bottom: 1px solid #888; }
tr > :first-child, .words :is(th, td) { text-align: left; } tbody tr:nth-child(even) { background: #f4f5f6; }
"""


def page(title: str, sections: Sequence[str]) -> str:
    return (
        f"{OPENING}"
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{escape(title)}</h1>\n"
        + "\n".join(sections)
        + f"\n<footer>Made by hil {__version__}. A dash is a metric that does not exist, "
        "such as the settling time of a response that never settles.</footer>\n</body>\n</html>\n"
    )


def notice(text: str) -> str:
    return f'<p class="notice">{escape(text)}</p>'


def table_section(table: Table, *, folded: bool = False, words: bool = False) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    grid = (
        f'<div class="scroll{" words" * words}"><table><thead>{row(table.header, "th")}</thead><tbody>'
        + "".join(row(cells, "td") for cells in table.rows)
        + "</tbody></table></div>"
    )
    title = escape(table.title)
    return f"<details><summary>{title}</summary>{grid}</details>" if folded else f"<h2>{title}</h2>{grid}"


def figure_section(title: str, caption: str, png: bytes) -> str:
    return (
        f'<h2>{escape(title)}</h2><figure><img alt="{escape(title)}" '
        f'src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
