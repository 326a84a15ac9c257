import doctest
import re
from pathlib import Path


def test_the_guide_prints_what_it_shows():
    page = (Path(__file__).parents[2] / "docs" / "attribution.md").read_text("utf-8")
    dialogue = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(dialogue, {}, "attribution.md", None, 0))
    assert result.attempted > 10 and not result.failed
