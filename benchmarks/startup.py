"""How long the command and the package take to start, beside Python doing nothing.

    python benchmarks/startup.py

Each is a new process with compiled bytecode at hand, as after an install. They take turns, so
that a busy moment falls on all of them.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 9
AGENTS = 500
DESK = Path(__file__).resolve().parents[1] / "examples" / "support-desk"


def write_large_project(folder: Path) -> None:
    """One supervisor over copies of a specialist that has a tool, a field and a flow."""
    specialist = (DESK / "agents" / "shipping.agent.abl").read_text(encoding="utf-8")
    names = [f"Specialist_{number}" for number in range(AGENTS - 1)]
    route = '  - TO: {0}\n    PURPOSE: "Ask {0}"\n    INPUT:\n      order_id: order_id\n'
    routes = "".join(map(route.format, names))
    header = 'SUPERVISOR: Desk\nGOAL: "Route"\nGATHER:\n  order_id:\n    prompt: "Which order?"\n'
    texts = {name: specialist.replace("AGENT: Shipping", f"AGENT: {name}") for name in names}
    texts["Desk"] = f"{header}DELEGATE:\n{routes}"
    folder.mkdir()
    for name, text in texts.items():
        (folder / f"{name}.agent.abl").write_text(text, encoding="utf-8")


def seconds_for(arguments: list[str], env: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=env, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_large_project(large := Path(folder, "large"))
        env = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        commands = {
            "python": ["-c", "pass"],
            "import fanfold": ["-c", "import fanfold"],
            "from fanfold import agent, run": ["-c", "from fanfold import agent, run"],
            "fanfold --help": ["-m", "fanfold", "--help"],
            "fanfold check, 5 agents": ["-m", "fanfold", "check", str(DESK)],
            f"fanfold check, {AGENTS} agents": ["-m", "fanfold", "check", str(large)],
        }
        _, *rounds = (
            [seconds_for(arguments, env) for arguments in commands.values()]
            for _ in range(1 + ROUNDS)  # the first compiles the bytecode
        )
    print(f"Seconds, of {ROUNDS} rounds.\n{'':32} median  fastest")
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"{name:32} {statistics.median(times):6.3f}  {min(times):7.3f}")


if __name__ == "__main__":
    main()
