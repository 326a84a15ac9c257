"""Run the studies that take under a minute, and fail if their page lacks a row of the tables that they print.

python .ci/studies.py
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("KTDFIN_TEST_DATA") or ROOT.parent / "shared" / "data")
STUDIES = ("attribution/reaudit.py", "attribution/risk.py", "attribution/false_alarms.py")


def stale_rows(study: Path) -> list[str]:
    variables = os.environ | {"PYTHONUTF8": "1"}
    printed = subprocess.check_output([sys.executable, study, DATA], env=variables, encoding="utf-8")
    rows = [line for line in printed.splitlines() if line.startswith("|")]
    if not rows:
        sys.exit(f"{study.name} printed no table.")
    shown = study.with_name("README.md").read_text("utf-8").splitlines()
    return [row for row in rows if row not in shown]


def main() -> None:
    for name in STUDIES:
        if rows := stale_rows(ROOT / name):
            sys.exit(f"The page beside {name} is out of date. It lacks these rows:\n" + "\n".join(rows))


if __name__ == "__main__":
    main()
