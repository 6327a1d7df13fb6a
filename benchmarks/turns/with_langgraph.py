"""A LangGraph supervisor that sends its tool calls to specialists at once, then merges.

Prints a line for each sample: python with_langgraph.py URL SAMPLES
"""

import asyncio
import json
import sys
import time

from hotel import GOALS, THREE
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def graph(model, saver):
    def specialist(name, goal):
        async def ask(request: str) -> str:
            return (await model.ainvoke([SystemMessage(goal), HumanMessage(request)])).content

        return StructuredTool.from_function(
            coroutine=ask, name=f"delegate_to_{name}", description=goal
        )

    tools = [specialist(name, goal) for name, goal in GOALS.items()]
    router = model.bind_tools(tools)

    async def supervisor(state):
        prompt = [SystemMessage("Look after guests"), *state["messages"]]
        return {"messages": [await router.ainvoke(prompt)]}

    built = StateGraph(MessagesState).add_node(supervisor).add_node("tools", ToolNode(tools))
    built.add_edge(START, "supervisor").add_edge("tools", "supervisor")
    built.add_conditional_edges("supervisor", tools_condition)
    return built.compile(checkpointer=saver)


async def main(url):
    model = ChatOpenAI(model="scripted", base_url=url, api_key="none")
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        desk = graph(model, saver)
        for number in range(int(sys.argv[2]) + 1):
            config, first = {"configurable": {"thread_id": str(time.time())}}, None
            began = time.perf_counter()
            stream = desk.astream({"messages": [THREE]}, config, stream_mode="messages")
            async for chunk, about in stream:
                if first is None and chunk.content and about["langgraph_node"] == "supervisor":
                    first = time.perf_counter() - began
            if number:  # the first turn warms up
                print(json.dumps({"first": first, "whole": time.perf_counter() - began}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
