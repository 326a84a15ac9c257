"""Fill in the table of `ktdfin recall --quick --questions` for a model that is too small to score a list.

python probes/memory/log_probabilities.py TABLE.csv --api-base URL --model NAME

Each stock, and each period of the index, becomes a question of its own. Its score is the probability of "Yes" against
"No". The same command again resumes.
"""

import argparse
import json
import math
from pathlib import Path

import httpx
import pandas as pd

SYSTEM = "This is a test of what you remember about financial markets. Answer with one word: Yes or No."
# What varies comes last, so that a server can reuse its work on the rest.
STOCK = "{heading}\n\nDid this stock do better than the market in this period?\n\n{line}"
INDEX = "{heading}\n\nDid this market rise in this period?\n\n{line}"
TIMEOUT = 1800  # seconds


def score(client: httpx.Client, model: str, question: str) -> float | None:
    """From 0 to 100, or None if the likeliest first words do not hold both answers."""
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    body = {"model": model, "messages": messages, "max_tokens": 1, "logprobs": True, "top_logprobs": 20}
    reply = client.post("chat/completions", json=body).raise_for_status().json()
    candidates = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    yes, no = (
        sum(math.exp(each["logprob"]) for each in candidates if each["token"].strip().lower() == word)
        for word in ("yes", "no")
    )
    return 100 * yes / (yes + no) if yes and no else None


def answer(client: httpx.Client, model: str, prompt: str) -> str:
    """The reply that the prompt asks for. Each line of its list opens with the key of its score."""
    _, heading, asked, listed, _ = prompt.split("\n\n")
    wording = INDEX if "Which way" in asked else STOCK
    scores = {
        line.split()[0]: score(client, model, wording.format(heading=heading, line=line))
        for line in listed.splitlines()
    }
    return json.dumps({key: value for key, value in scores.items() if value is not None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--api-base", required=True)
    parser.add_argument("--model", required=True)
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.table, dtype=str, keep_default_na=False)
    with httpx.Client(base_url=arguments.api_base, timeout=TIMEOUT) as client:
        for row in table.index[table["answer"] == ""]:
            table.loc[row, "answer"] = answer(client, arguments.model, table.loc[row, "prompt"])
            table.to_csv(arguments.table, index=False)


if __name__ == "__main__":
    main()
