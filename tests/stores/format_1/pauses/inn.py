"""The tools, model and settings that wrote the paused conversations. Never change them."""

import asyncio
import time
from pathlib import Path

from fanfold import Project
from fanfold.testing import ScriptedModel, tool_call

HERE = Path(__file__).parent
WRITTEN = 1_767_225_600  # what the clock said when the writing began
TOOLS = (
    "book_spa",
    "book_trip",
    "brew",
    "find_bill",
    "find_booking",
    "forecast",
    "opening_hours",
    "order_taxi",
    "reserve_table",
    "sell",
    "send_pillow",
    "send_towels",
    "set_alarm",
)


def handoff(target, request, **more):
    return tool_call(f"handoff_to_{target}", request=request, **more)


# An agent that has the tools for one of the rounds under a message makes that round's calls.
ROUNDS = {
    "Book a massage": [[handoff("Spa", "Book a massage")]],
    "Send up some towels": [[handoff("Towels", "Send up some towels")]],
    "A massage, then a taxi to the station, and towels": [
        [
            handoff("Spa", "A massage", needs=[]),
            handoff("Taxi", "a taxi to the station", needs=[0]),
            handoff("Towels", "towels", needs=[]),
        ]
    ],
    "Towels and the forecast": [[handoff("Towels", "Towels"), handoff("Weather", "the forecast")]],
    "A facial on the wellness floor": [
        [handoff("Wellness", "A facial on the wellness floor")],
        [handoff("Spa", "A facial on the wellness floor")],
    ],
    "Sell me two umbrellas": [
        [handoff("Shop", "Sell me two umbrellas")],
        [tool_call("sell", item="umbrella", count=2)],
    ],
    "What is worth seeing?": [[handoff("Guide", "What is worth seeing?")]],
    "When does it open?": [[tool_call("opening_hours", sight="lighthouse")]],
    "Fetch the manager": [[handoff("Complaints", "Fetch the manager")]],
}
SIGHT = "The lighthouse is worth the climb."


def innkeeper(prompt):
    if prompt.output is not None:
        return "{}"
    offered, last = {tool.name for tool in prompt.tools}, prompt.messages[-1]
    made = [call.name for message in prompt.messages for call in message.tool_calls]
    if last.role == "user":
        if "opening_hours" in offered and all(each.text != SIGHT for each in prompt.messages):
            return SIGHT
        for calls in ROUNDS.get(last.text, ()):
            if {call.name for call in calls} <= offered:
                return calls
    if "sell" in offered and "sell" in made:
        return "Your umbrellas are wrapped." if "forecast" in made else tool_call("forecast")
    if "opening_hours" in offered and "opening_hours" in made:
        return "The keeper unlocks it at ten."
    return "Anything else for you?"


def desk(strategy="primary_queue", threshold=0.6, **runtime):
    rules = {"strategy": strategy, "confidence_threshold": threshold}
    return {"entry": "Desk", "multi_intent": rules, "runtime": runtime}


def concierge(strategy="parallel", entry="Concierge", **runtime):
    return {
        "entry": entry,
        "model": innkeeper,
        "multi_intent": {"strategy": strategy},
        "runtime": {"merge": "join"} | runtime,
    }


TWO = "Book a massage and send up some towels"
CHAIN = "Book a massage, then send up some towels"
# Each conversation's settings, and what the guest had written.
PAUSED = {
    "held_field": (desk(), ["How much do I owe?"]),
    "child_field": (desk(), ["Book a massage"]),
    "child_field_with_model": (concierge(), ["Book a massage"]),
    "flow_confirmation": ({"entry": "Dinner"}, ["A table, please", "4"]),
    "model_confirmation": (concierge(), ["Sell me two umbrellas"]),
    "inferred_value": ({"entry": "Trips"}, ["I dream of Skye", "3"]),
    "on_input": ({"entry": "Breakfast"}, ["Good morning"]),
    "buttons": ({"entry": "Pillows"}, ["I cannot sleep"]),
    "menu": (desk("disambiguate"), [TWO]),
    "paused_menu": (desk("disambiguate"), [TWO, "pause"]),
    "guesses": (desk(threshold=1), ["Could somebody drive me to the station"]),
    "offer": (desk(), ["Send up some towels and wake me up at 7"]),
    "chain": (desk("sequential"), [CHAIN]),
    "branches": (desk("parallel", branch_questions="ask"), ["Book a massage and call me a taxi"]),
    "graph": (
        concierge("graph", branch_questions="ask"),
        ["A massage, then a taxi to the station, and towels"],
    ),
    "suspended_plan": (desk("sequential"), [CHAIN, "I need a taxi right now"]),
    "parked_child": (desk(), ["Book me a facial", "Please bring me fresh towels"]),
    "open_child": (concierge(), ["What is worth seeing?"]),
    "identity_check": (concierge("primary_queue", entry="Gate"), ["Send up some towels"]),
    "nested_supervisor": (concierge(), ["A facial on the wellness floor"]),
    "escalated": (concierge(), ["Fetch the manager"]),
}
# The same, and the tool in which the last message's turn was cut off.
INTERRUPTED = {
    "cut_fan_out": (concierge(), ["Towels and the forecast"], "forecast"),
    "cut_inside_a_branch": (
        desk("parallel"),
        ["Send up some towels and wake me up at 7"],
        "forecast",
    ),
    "cut_after_flow_yes": ({"entry": "Dinner"}, ["A table, please", "4", "yes"], "forecast"),
    "cut_after_model_yes": (concierge(), ["Sell me two umbrellas", "yes"], "forecast"),
    "cut_in_doubt": (desk(), ["Send up some towels"], "send_towels"),
    "cut_after_value": (desk(), ["Wake me up at 7"], "forecast"),
    "cut_after_answer": (desk(), ["I need a wake-up call", "7"], "forecast"),
}
CUT_OFF = "cut-off"  # the message id of each such turn


def clock_at(moment):
    """A stand-in for `time.time` that runs on from `moment`."""
    clock, since = time.time, time.time() - moment
    return lambda: clock() - since


class Inn:
    """`calls` lists the tools that began, and `told` what the manager was sent.

    The tool named by `stuck` never ends.
    """

    def __init__(self, file, conversation, stuck=None):
        self.calls, self.told, self.stuck = [], [], stuck
        settings = dict((PAUSED | INTERRUPTED)[conversation][0])
        if "model" in settings:
            settings["model"] = ScriptedModel(settings["model"])
        self.project = Project.load(
            HERE / "project",
            store=f"sqlite:///{file}",
            tools={name: self._tool(name) for name in TOOLS},
            connections={"manager": self.told.append},
            **settings,
        )
        self.chat = self.project.conversation(conversation)

    def _tool(self, name):
        async def tool(**arguments):
            self.calls.append((name, arguments))
            if name == self.stuck:
                await asyncio.Event().wait()
            return {"done": name}

        return tool
