"""The command in a process of its own."""

import os
import subprocess
import sys


def test_any_encoding_prints_and_a_damaged_cache_entry_is_replaced(tmp_path):
    def jsarsa_(*words, encoding="ascii"):
        variables = {"PYTHONIOENCODING": encoding, "XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-m", "jsarsa", *words]
        done = subprocess.run(
            command, capture_output=True, cwd=tmp_path, env=os.environ | variables
        )
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode(encoding)

    assert r"Sarsa(\u03bb)" in jsarsa_("show", "cartpole", encoding="cp1252")
    assert "+/-" in jsarsa_("run", "gridworld", "--set", "runs=2", "--out", "a")
    (entry, *_) = tmp_path.glob("jsarsa/jit_advance_group-*-cache")
    for file in tmp_path.glob("jsarsa/*-cache"):
        file.write_bytes(file.read_bytes()[:99])
    jsarsa_("run", "gridworld", "--set", "runs=2", "--out", "b")
    assert entry.stat().st_size > 99
