"""A report's figures as files for a paper."""

import re
from pathlib import Path
from typing import Any

from ktdfin.auditing import Audit
from ktdfin.display import notebook_html
from ktdfin.errors import UsageError
from ktdfin.report._bridge import bridge, draw_bridge
from ktdfin.report._figures import Caption, figure_saver
from ktdfin.report._language import translate
from ktdfin.storage import writing
from ktdfin.wording import printable

_LONGEST_PART = 40  # characters of a file's name
_KEYS_IN_A_ROW = 5
# Those of Linux, Windows and macOS. matplotlib's own font has no Chinese.
_CHINESE_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Microsoft YaHei", "SimHei", "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS",
)  # fmt: skip
_CHINESE = re.compile("[\u3000-\u9fff]")
# Without a date, the same result gives the same bytes.
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def write_figures(result: object, folder: Path, suffix: str) -> list[Path]:
    """Draw the result's report again, and keep its figures. `suffix` is ``svg`` or ``pdf``."""
    written: list[Path] = []

    def save(figure: Any, caption: Caption) -> None:
        path = folder / f"{_stem(caption)}.{suffix}"
        if str(path).lower() in (str(earlier).lower() for earlier in written):
            path = path.with_stem(f"{path.stem}-{len(written)}")
        _add_legend(figure, caption)
        _write(figure, path, suffix)
        written.append(path)

    no_saver = figure_saver.set(save)
    try:
        if isinstance(result, Audit):
            for verdict, summary in zip(result.verdicts, result.summaries, strict=True):
                if summary.claim:
                    draw_bridge(Caption([verdict.agent, "what survives"]), bridge(summary.claim, verdict))
        notebook_html(result)
    finally:
        figure_saver.reset(no_saver)
    return written


def _stem(caption: Caption) -> str:
    parts = (re.sub(r"\W+", "-", str(part))[:_LONGEST_PART].strip("-") for part in caption.name if part)
    return "-".join(filter(None, parts))


def _add_legend(figure: Any, caption: Caption) -> None:
    from matplotlib.lines import Line2D

    if caption.legend:
        keys = [Line2D([], [], color=colour, linewidth=2.5) for colour in caption.legend]
        titles = [printable(str(translate(title))) for title in caption.legend.values()]
        figure.legend(keys, titles, loc="lower center", bbox_to_anchor=(0.5, 0.96), ncols=_KEYS_IN_A_ROW, frameon=False)


def _write(figure: Any, path: Path, suffix: str) -> None:
    import matplotlib
    from matplotlib.text import Text

    in_chinese = [text for text in figure.findobj(Text) if _CHINESE.search(text.get_text())]
    fonts = _installed_chinese_fonts() if in_chinese else []
    if in_chinese and not fonts and suffix == "pdf":
        raise UsageError(f"{path.name} needs a Chinese font. Install Noto Sans CJK, or save the figures as SVG.")
    for text in in_chinese:
        text.set_fontfamily(["DejaVu Sans", *fonts])
    # Publishers ask for TrueType fonts, which is type 42. matplotlib cannot embed most Chinese fonts that way.
    with matplotlib.rc_context({"pdf.fonttype": 3 if in_chinese else 42}), writing(path) as file:
        figure.savefig(file, format=suffix, bbox_inches="tight", metadata=_METADATA[suffix])


def _installed_chinese_fonts() -> list[str]:
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    return [name for name in _CHINESE_FONTS if name in installed]
