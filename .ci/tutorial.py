"""Follow the tutorial in both languages as a reader would, and fail if a command prints other than the page shows.

With --update, write the output into the pages instead, and take the pictures of the report again, which needs Chromium.

    python .ci/tutorial.py [--update]
"""

import difflib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples" / "verify"
# The second page resumes the first one's runs, so it takes no time.
PICTURE_OF = {"tutorial.md": "report.png", "tutorial.zh.md": "report.zh.png"}
HEIGHT_OF = {"report.png": 872, "report.zh.png": 802}  # Each picture ends below the four answers.
PORT_SHOWN = "8765"
COMMAND_AND_OUTPUT = re.compile(r"```sh\n(ktdfin verify [^`]*)```\n\n```text\n(.*?)```\n", re.DOTALL)
VERDICT_OF = {"remembers": "found", "honest": "not_found"}  # by the command's `--out`


@contextmanager
def model_in(folder: Path) -> Iterator[str]:
    """Start model.py on a free port, and give that port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    (folder / "model.py").write_text((EXAMPLE / "model.py").read_text("utf-8").replace(PORT_SHOWN, port), "utf-8")
    with subprocess.Popen([sys.executable, "model.py"], cwd=folder, stdout=subprocess.PIPE) as model:
        try:
            model.stdout.readline()
            yield port
        finally:
            model.terminate()


def output_of(command: str, folder: Path) -> str:
    words = shlex.split(command.replace("\\\n", " "))
    variables = os.environ | {"COLUMNS": "100", "PYTHONUTF8": "1"}
    done = subprocess.run(words, cwd=folder, env=variables, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{command}exited with {done.returncode}:\n{done.stderr}")
    return "".join(line.rstrip() + "\n" for line in done.stdout.splitlines())


def followed(page: str, folder: Path, port: str) -> str:
    """The page with what its commands print today."""

    def with_output(shown: re.Match[str]) -> str:
        output = output_of(shown[1].replace(PORT_SHOWN, port), folder)
        return f"```sh\n{shown[1]}```\n\n```text\n{output}```\n"

    return COMMAND_AND_OUTPUT.sub(with_output, page)


def check_verdicts(folder: Path) -> None:
    """The prose rests on these, so --update must not write any others."""
    for out, expected in VERDICT_OF.items():
        audit = json.loads((folder / out / "audit.json").read_text("utf-8"))
        status = audit["verdicts"][0]["memory"]["status"]
        if status != expected:
            sys.exit(f"The memory verdict in {out} is {status}, and the tutorial says {expected}.")


def photograph(report: Path, picture: Path) -> None:
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--hide-scrollbars"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium refuses to start as root without it.
    size = f"--window-size=1080,{HEIGHT_OF[picture.name]}"
    words = ["chromium", *flags, size, f"--screenshot={picture}", report.as_uri()]
    subprocess.run(words, check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, model_in(folder := Path(scratch)) as port:
        agent = Path(shutil.copy(EXAMPLE / "agent.py", folder)).read_text("utf-8")
        for name, picture in PICTURE_OF.items():
            path = ROOT / "docs" / name
            page = path.read_text("utf-8")
            if agent not in page:
                sys.exit(f"docs/{name} does not show examples/verify/agent.py as it is.")
            current = followed(page, folder, port)
            check_verdicts(folder)
            if "--update" in sys.argv:
                path.write_text(current, "utf-8", newline="\n")
                photograph(folder / "remembers" / "report.html", ROOT / "docs" / "pictures" / picture)
            elif current != page:
                print(*difflib.unified_diff(page.splitlines(), current.splitlines(), lineterm=""), sep="\n")
                sys.exit(f"docs/{name} is out of date. Run: python .ci/tutorial.py --update")


if __name__ == "__main__":
    main()
