"""What MkDocs needs so that the same Markdown works on the site and in the repository."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
# The pages, and the files that they link to.
PUBLISHED = [
    "README*.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "CITATION.cff",
    "LICENSE",
    "docs/**/*",
    "attribution/*",
    "benchmarks/*",
    "examples/**/*",
    "masking/*",
    "notebooks/*",
    "probes/**/*",
    "tests/releases/*/examples.md",
]
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Lay the site out like the repository, so that links between `docs/`, the README and the studies hold."""
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PUBLISHED for path in sorted(ROOT.glob(pattern)) if path.is_file()]
    names = [path.as_posix() for path in paths if not {"__pycache__", "ktdfin-out"} & set(path.parts)]
    return Files([*of_theme, *(File(name, str(ROOT), config.site_dir, config.use_directory_urls) for name in names)])


def on_page_content(content: str, **_: object) -> str:
    """Turn formulas into MathML, which a browser draws with no script or font from another host."""

    def as_mathml(formula: re.Match[str]) -> str:
        tag, latex = formula.groups()
        return convert(html.unescape(latex), display="block" if tag == "div" else "inline")

    return FORMULA.sub(as_mathml, content)
