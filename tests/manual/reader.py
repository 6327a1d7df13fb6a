"""A reader who does what a page of the manual says, in the working directory.

| the page has | the reader |
|---|---|
| "save this as `PATH`:" and a block | writes the file |
| "to the end of `PATH`:" and a block | appends to it |
| "`PATH`:" and a `diff` block | edits it. A line of `…` parts the hunks |
| a `console` block | runs each `$` line, and compares what it prints. `…` stands for anything |

Any other block is only read.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(.*?)^```(\w*)\n(.*?)^```\n", re.S | re.M)
COMMANDS = 'python() { "$PYTHON" "$@"; }; fanfold() { python -m fanfold "$@"; }\n'


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def shell(script, env=None, **options):
    """Start `script`, with this checkout's `fanfold` and this `python`."""
    own = {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT / "src"), "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        ["bash", "-c", COMMANDS + script],
        env=os.environ | own | (env or {}),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        **{"stdout": subprocess.PIPE} | options,
    )


@contextmanager
def terminal(script, log):
    """Keep `script` running, with what it prints in the file `log`."""
    with log.open("w") as output:
        process = shell(script, stdout=output, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def follow(text, env=None):
    """Do all that `text` says, and give the commands that were run."""
    commands = []
    for prose, language, body in BLOCK.findall(text):
        lead = " ".join(prose.split())
        if language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M):
                _run(command, shown, env)
                commands.append(command)
        elif language == "diff":
            _edit(Path(re.search(r"`([^`]+)`:$", lead)[1]), body)
        elif found := re.search(r"[Ss]ave this as `([^`]+)`:$", lead):
            Path(found[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(found[1]).write_text(body, encoding="utf-8")
        elif found := re.search(r"to the end of `([^`]+)`:$", lead):
            path = Path(found[1])
            path.write_text(path.read_text(encoding="utf-8") + body, encoding="utf-8")
    return commands


def _run(command, shown, env):
    process = shell(command, env)
    printed = process.communicate(timeout=120)[0]
    assert _matches(command, shown, printed), f"$ {command}\n{printed}"
    assert (process.returncode != 0) == shown.startswith("error"), f"$ {command}\n{printed}"


def _matches(command, shown, printed):
    if command.startswith("fanfold chat") and "…" not in shown:
        # The starter's specialists answer in the order that they finish.
        return sorted(shown.splitlines()) == sorted(printed.splitlines())
    pattern = ".*".join(re.escape(part.strip()) for part in " ".join(shown.split()).split("…"))
    return re.fullmatch(pattern, " ".join(printed.split()))


def _edit(path, diff):
    text = path.read_text(encoding="utf-8")
    for hunk in diff.split("…\n"):
        lines = hunk.splitlines(keepends=True)
        old = "".join(line[1:] for line in lines if line[0] in " -")
        new = "".join(line[1:] for line in lines if line[0] in " +")
        assert text.count(old) == 1, f"{path} should have this once:\n{old}"
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")
