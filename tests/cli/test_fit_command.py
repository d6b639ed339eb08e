"""`jsarsa fit`."""

import json
from pathlib import Path

import pandas as pd
import pytest

ROWS = [f"{day},new,call,{day % 3 + 0.5}" for day in range(20)]
ROWS += [f"{day},new,=wait(),0" for day in range(20, 40)]
LOG = "\n".join(["Day,obs,action,reward", *ROWS, ""])
FIT = "fit log.csv --episode day --terminated true --resamples 8"


def test_a_log_and_a_policy_give_a_verdict_and_a_table(cli):
    Path("log.csv").write_text(LOG)
    Path("call.csv").write_text("obs,action\nnew,call\n")
    printed = cli(f"{FIT} --policy call.csv --out fitted")
    assert "40 steps in 40 episodes" in printed
    assert "at a discount of 0.99" in printed
    assert "The other policy does better." in printed
    table = pd.read_csv("fitted/values.csv")
    assert list(table) == ["obs", "'=wait()", "call", "greedy"]
    assert table.iloc[0].tolist() == ["new", 0, pytest.approx(1.45, abs=0.02), "call"]
    assert "is in use" in cli(f"{FIT} --out fitted", status=1)


def test_a_file_as_spreadsheets_save_it_gives_the_same_result(cli):
    def value(content, *options):
        Path("log.csv").write_bytes(content)
        return json.loads(cli(f"{FIT} --json", *options))["logged"]

    clean = value(LOG.encode())
    assert clean["value"] == pytest.approx(0.725, abs=0.01)
    assert value((LOG + ",,,\n\n").replace("\n", "\r\n").encode("utf-8-sig")) == clean
    european = LOG.replace(",", ";").replace(".", ",").encode()
    assert value(european, "--separator", ";", "--decimal", ",") == clean


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LOG.replace(",", ";").encode(), "--separator"),
        (LOG.encode("utf-16"), "not UTF-8"),
        (LOG.replace("2,new,call,2.5", "\n2,new,call,", 1).encode(), "row 5, column 'reward'"),
        (LOG.replace("reward", "pay").encode(), "no column 'reward'"),
        (LOG.replace("0.5", "0,5", 1).encode(), "more cells"),
        (b"", "first line"),
    ],
    ids=["semicolons", "utf-16", "gap", "column", "decimal comma", "empty"],
)
def test_a_file_that_cannot_be_read_is_explained(cli, content, words):
    Path("log.csv").write_bytes(content)
    assert words in cli(FIT, status=1)
