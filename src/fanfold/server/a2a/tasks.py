"""Turns as A2A tasks. A task is a turn, with the later ones that answer its questions."""

import json
from typing import Any

from a2a.types import Task
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import ParseDict

from fanfold.abl.expressions.paths import without
from fanfold.abl.program import Program
from fanfold.conversation.state.thread import State
from fanfold.engine.journal import ENDED, RunInfo
from fanfold.engine.store import Store, redactor_for
from fanfold.server.following import runs_since

UNFINISHED = ("WORKING", "INPUT_REQUIRED")


async def latest_turn(store: Store, task: str) -> RunInfo:
    run = await store.run(task) if task.isprintable() else None
    if run is None or run.spec.conversation is None:
        raise TaskNotFoundError
    if state_of(run) == "INPUT_REQUIRED":
        for later in (await runs_since(store, run.spec.conversation, task))[1:]:
            run = await store.run(later.spec.id) or run
            if state_of(run) != "INPUT_REQUIRED":
                break
    return run


def has_questions(run: RunInfo) -> bool:
    return bool(json.loads(run.result or "{}").get("questions"))


def state_of(run: RunInfo) -> str:
    if run.status != "completed":
        return {"failed": "FAILED", "cancelled": "CANCELED"}.get(run.status, "WORKING")
    turn = json.loads(run.result or "{}")
    if turn["questions"]:
        return "INPUT_REQUIRED"
    fates = {request["status"] for request in turn["requests"]}
    return "FAILED" if fates and fates <= {"failed", "timed_out"} else "COMPLETED"


async def as_task(store: Store, program: Program, id: str, run: RunInfo) -> Task:
    state, context = state_of(run), run.spec.conversation
    task: dict[str, Any] = {
        "id": id,
        "contextId": context,
        "status": {"state": f"TASK_STATE_{state}"},
    }
    if run.status in ENDED:
        parts: list[Any] = [{"text": json.loads(run.result or "{}").get("reply", "")}]
        if state == "COMPLETED":
            parts.append({"data": {"returnValues": await _values(store, program, run)}})
            task["artifacts"] = [{"artifactId": "reply", "parts": parts}]
        else:
            names = {"messageId": run.spec.id, "contextId": context, "taskId": id}
            task["status"]["message"] = names | {"role": "ROLE_AGENT", "parts": parts}
    # Protobuf takes only valid Unicode.
    return ParseDict(
        json.loads(json.dumps(task, ensure_ascii=False).encode(errors="replace")), Task()
    )


async def _values(store: Store, program: Program, run: RunInfo) -> Any:
    """The fields and session variables that the agent in charge declares, less the sensitive
    ones and those that are hidden from models.
    """
    stored = await store.conversation(run.spec.conversation or "")
    if stored is None or stored.state is None:
        return {}
    thread = State.model_validate(json.loads(stored.state)).thread
    agent = program.agents.get(thread.agent)
    declared = {*agent.fields, *agent.memory.session} - agent.sensitive if agent else set()
    redact = await redactor_for(store, run.spec.id)
    shown = without(thread.variables, program.access(thread.agent).hidden)
    return redact.by_name({name: value for name, value in shown.items() if name in declared})
