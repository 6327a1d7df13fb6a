"""`fanfold serve` under load, on loopback. Linux only, since it reads the server's /proc.

    python benchmarks/load.py [--quick] [--only burst,memory,latency]

The server, the scripted model endpoint and this client are three processes. A turn is a
three-way fan-out on the default SQLite store: a routing call, three specialists' calls side by
side, and a merge. Each message has a tag of its own, which must come back from all three.

burst    1,000 conversations at once, at 1 s a model call: with the default limit of 256 model
         calls at once, and with that limit raised out of the way
memory   20,000 turns with no model latency, 50 at a time. Each conversation is one such turn and
         then three that the supervisor answers itself
latency  50 turns a second at 0.1 s a call, beside a client that makes the same five calls itself

The exit status is 1 if a turn was lost or mixed up.
"""

import argparse
import asyncio
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from statistics import median, quantiles

import aiohttp

TARGETS = ("Orders", "Billing", "Returns")
TAG = re.compile(r"tag-\d+")
ROUNDS = 3
SUPERVISOR = """\
SUPERVISOR: Desk
GOAL: "Look after customers"
MULTI_INTENT:
  strategy: parallel
DELEGATE:
""" + "".join(f'  - TO: {name}\n    PURPOSE: "{name} questions"\n' for name in TARGETS)


def run_endpoint(latency):
    from fanfold.testing import ScriptedEndpoint, tool_call

    def script(prompt):
        endpoint.prompts.clear()
        endpoint.requests.clear()
        last = prompt.messages[-1]
        if name := next((each for each in TARGETS if f"You are {each}" in prompt.system), None):
            return f"{name} has {TAG.search(last.text)[0]}."
        if last.text.startswith("Thanks"):
            return f"Noted {TAG.search(last.text)[0]}."
        if last.role == "user":
            return [tool_call(f"delegate_to_{name}", request=last.text) for name in TARGETS]
        results = " ".join(message.text for message in prompt.messages[-len(TARGETS) :])
        return " ".join(dict.fromkeys(re.findall(r"\w+ has tag-\d+\.", results)))

    with ScriptedEndpoint(script, latency=latency) as endpoint:
        print(endpoint.url, flush=True)
        sys.stdin.read()


@contextmanager
def process(*command, **options):
    with subprocess.Popen([sys.executable, *command], text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


class Served:
    def __init__(self, http, pid, url, model_url):
        self.http, self.pid, self.url, self.model_url = http, pid, url, model_url
        self.turns = 0
        self.wrong = []

    async def post(self, url, body):
        async with self.http.post(url, json=body) as answer:
            return await answer.json(content_type=None)

    async def conversation(self):
        return (await self.post(f"{self.url}/v1/conversations", {}))["id"]

    async def turn(self, conversation, fan_out=True):
        """Seconds that it took."""
        self.turns += 1
        tag, began = f"tag-{self.turns}", time.perf_counter()
        url = f"{self.url}/v1/conversations/{conversation}/messages"
        text, reply = f"Thanks: {tag}", f"Noted {tag}."
        if fan_out:
            text = f"My order, my bill and my return: {tag}"
            reply = " ".join(f"{name} has {tag}." for name in TARGETS)
        turn = await self.post(url, {"text": text})
        if (turn.get("conversation"), turn.get("reply")) != (conversation, reply):
            self.wrong.append(turn.get("detail") or turn.get("reply"))
        return time.perf_counter() - began

    async def bare_turn(self, _):
        began = time.perf_counter()
        said = [
            {"role": "system", "content": "You are Orders"},
            {"role": "user", "content": "tag-0"},
        ]
        call = (f"{self.model_url}/chat/completions", {"model": "scripted", "messages": said})
        for width in (1, len(TARGETS), 1):
            await asyncio.gather(*(self.post(*call) for _ in range(width)))
        return time.perf_counter() - began

    def mib(self, field):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@asynccontextmanager
async def served(latency, settings=""):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as folder,
        process(__file__, "--endpoint", str(latency), **pipes) as endpoint,
    ):
        model_url = endpoint.stdout.readline().strip()
        write_project(Path(folder), settings)
        env = {k: v for k, v in os.environ.items() if not re.match("FANFOLD_|OPENAI_|OTEL_", k)}
        env |= {"OPENAI_BASE_URL": model_url, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        command = ("-c", "from fanfold.cli import main; main()", "serve", ".", "--port", "0")
        log = Path(folder, "serve.log")
        with log.open("w") as err, process(*command, cwd=folder, env=env, stderr=err) as server:
            while not (address := re.search(r"at (http://\S+)\n", log.read_text())):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                await asyncio.sleep(0.05)
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
                desk = Served(http, server.pid, address[1], model_url)
                await desk.turn(await desk.conversation())  # the first one loads the adapter
                yield desk
                if desk.wrong:
                    sys.exit(f"{len(desk.wrong)} turns lost or mixed up, such as {desk.wrong[0]!r}")


def write_project(folder, settings):
    (folder / "agents").mkdir()
    (folder / "fanfold.toml").write_text(f'model = "openai/scripted"\n{settings}')
    (folder / "agents/Desk.agent.abl").write_text(SUPERVISOR)
    for name in TARGETS:
        (folder / f"agents/{name}.agent.abl").write_text(f'AGENT: {name}\nGOAL: "Answer"\n')


async def burst(quick):
    count = 200 if quick else 1000
    for limit in (256, count * len(TARGETS)):
        async with served(1.0, f"[runtime]\nmax_model_calls_total = {limit}") as desk:
            chats = await asyncio.gather(*(desk.conversation() for _ in range(count)))
            took = await asyncio.gather(*map(desk.turn, chats))
            print(
                f"burst    {count:,} at once, max_model_calls_total = {limit}: "
                f"{len(desk.wrong)} lost or mixed up, median {median(took):.1f} s, "
                f"last {max(took):.1f} s, peak {desk.mib('VmHWM'):.0f} MiB"
            )


async def memory(quick):
    total, marks = (1000, 5) if quick else (20_000, 10)
    async with served(0) as desk:

        async def customer(conversations):
            for _ in conversations:
                chat = await desk.conversation()
                for number in range(4):
                    await desk.turn(chat, fan_out=number == 0)

        sizes, began, cpu = [], time.perf_counter(), desk.cpu_seconds()
        for _ in range(marks):
            conversations = iter(range(total // marks // 4))
            await asyncio.gather(*(customer(conversations) for _ in range(50)))
            sizes.append(f"{desk.mib('VmRSS'):.0f}")
        print(
            f"memory   {total:,} turns, {total / (time.perf_counter() - began):.0f} a second, "
            f"{(desk.cpu_seconds() - cpu) / total * 1000:.1f} ms of the server's CPU each; "
            f"MiB after each {total // marks:,}: {' '.join(sizes)}"
        )


async def latency(quick):
    count, rate, each_call = 200 if quick else 500, 50, 0.1
    async with served(each_call) as desk:
        chats = [await desk.conversation() for _ in range(count)]
        for name, take in (("bare client", desk.bare_turn), ("fanfold", desk.turn)):
            began, cpu, turns = time.perf_counter(), desk.cpu_seconds(), []
            for number, chat in enumerate(chats):  # on schedule, however the earlier ones fare
                await asyncio.sleep(began + number / rate - time.perf_counter())
                turns.append(asyncio.create_task(take(chat)))
            added = [(took - ROUNDS * each_call) * 1000 for took in await asyncio.gather(*turns)]
            cuts = quantiles(added, n=100)
            print(
                f"latency  {name}, {count} turns at {rate} a second, ms over the model's time: "
                f"median {cuts[49]:.1f}, 95th {cuts[94]:.1f}, 99th {cuts[98]:.1f}; "
                f"{(desk.cpu_seconds() - cpu) / count * 1000:.1f} ms of the server's CPU each"
            )


def main():
    cases = {case.__name__: case for case in (burst, memory, latency)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="smaller cases")
    parser.add_argument("--only", default=",".join(cases), help="the cases to run")
    parser.add_argument("--endpoint", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - set(cases):
        parser.error(f"no such case: {', '.join(unknown)}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if options.endpoint is not None:
        return run_endpoint(options.endpoint)
    for name in options.only.split(","):
        asyncio.run(cases[name](options.quick))
    return None


if __name__ == "__main__":
    main()
