"""LangGraph with its SQLite saver, at its default durability."""

import operator
import uuid
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from worker import BRANCH, MERGE, TOPIC


class State(TypedDict, total=False):
    topic: str
    answers: Annotated[list[str], operator.add]
    result: str


@asynccontextmanager
async def opened():
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        yield SimpleNamespace(
            fan=lambda width, model: runner(asking(width, model), saver),
            plain_fan=lambda width: runner(fanned(width, answer, merged), saver),
            plain_chain=lambda length: runner(chained(length), saver),
            resumable=partial(resumable, saver),
        )


def fanned(width, branch, merge):
    def spread(state):
        return [Send("branch", {"n": n, "topic": state["topic"]}) for n in range(width)]

    graph = StateGraph(State).add_node("branch", branch).add_node("merge", merge)
    graph.add_conditional_edges(START, spread, ["branch"])
    return graph.add_edge("branch", "merge").add_edge("merge", END)


def asking(width, model):
    llm = ChatOpenAI(model=model)

    async def branch(task):
        reply = await llm.ainvoke([("system", BRANCH.format(task["n"])), ("user", task["topic"])])
        return {"answers": [reply.content]}

    async def merge(state):
        reply = await llm.ainvoke([("system", MERGE), ("user", "\n".join(state["answers"]))])
        return {"result": reply.content}

    return fanned(width, branch, merge)


async def answer(task):
    return {"answers": [f"s{task['n']}"]}


async def merged(state):
    return {"result": "done"}


def chained(length):
    graph, names = StateGraph(State), [f"s{n}" for n in range(length)]
    for name in names:
        graph.add_node(name, merged)
    for before, after in pairwise([START, *names, END]):
        graph.add_edge(before, after)
    return graph


def runner(graph, saver):
    compiled = graph.compile(checkpointer=saver)

    async def run():
        config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 1000}
        await compiled.ainvoke({"topic": TOPIC}, config)

    return run


def resumable(saver, width):
    compiled = asking(width, "slow").compile(checkpointer=saver)
    config = {"configurable": {"thread_id": "killed"}}
    return SimpleNamespace(
        start=partial(compiled.ainvoke, {"topic": TOPIC}, config),
        resume=partial(compiled.ainvoke, None, config),
    )
