"""A hotel whose supervisor routes to a spa, a taxi desk and a laundry."""

import json
import textwrap

from fanfold.testing import ScriptedModel, tool_call

BOTH = "Book a massage and get me a cab"
WORDS = {"Spa": "Book a massage", "Taxi": "get me a cab", "Laundry": "wash my shirts"}
ALL = "Book a massage, get me a cab and wash my shirts"
INTENTS = 'INTENTS:\n  spa: "Treatments"\n  taxi: "Rides"\n  laundry: "Washing"\n'


def specialist(name, *, asks=None, then="COMPLETE", says="{{done.text}}"):
    """A flow that calls the tool of its own name, after asking for the field `asks`."""
    gather = f'    GATHER:\n      - {asks}:\n          prompt: "Which {asks}?"\n' if asks else ""
    respond = f'    RESPOND: "{says}"\n' if says else ""
    return f"""\
AGENT: {name}
GOAL: "Serve {name} requests"
TOOLS:
  {name.lower()}() -> {{text: string}}
FLOW:
  work:
    REASONING: false
{gather}    CALL: {name.lower()}
      AS: done
    SET: outcome = done.text
{respond}    THEN: {then}
"""


def route(target, *lines):
    return "\n".join([f"  - TO: {target}", *(f"    {line}" for line in lines)]) + "\n"


def delegates(*names, **extra):
    return "DELEGATE:\n" + "".join(route(name, *extra.get(name, ())) for name in names or WORDS)


def handoffs(*names, **extra):
    routes = [route(name, "RETURN: true", *extra.get(name, ())) for name in names or WORDS]
    return "HANDOFF:\n" + "".join(routes)


def by_intent(**extra):
    when = {n: [f'WHEN: intent.category == "{n.lower()}"', *extra.get(n, ())] for n in WORDS}
    return INTENTS + handoffs(**when)


def multi(**keys):
    lines = [f"  {key}: {str(value).lower()}\n" for key, value in keys.items()]
    return "MULTI_INTENT:\n" + "".join(lines)


def role(name):
    return f"BEHAVIOR:\n  role: {name}\n"


def block(text):
    return textwrap.dedent(text).strip("\n") + "\n"


def calls(*targets, kind="delegate"):
    return [tool_call(f"{kind}_to_{name}", request=WORDS.get(name, name)) for name in targets]


def handoff_calls(*targets):
    return calls(*targets, kind="handoff")


def classified(relationship="independent", needs=None, **confidences):
    intents = [
        {"category": name, "confidence": value, "summary": name, "text": WORDS[name.title()]}
        | ({"needs": needs.get(name, [])} if needs else {})
        for name, value in confidences.items()
    ]
    return json.dumps({"intents": intents, "relationship": relationship})


class Concierge(ScriptedModel):
    """Classifies, routes once a round from a list, and merges by repeating what it was given."""

    def __init__(self, *rounds, classify=None, merge=None):
        self.rounds, self.classify, self.merge = list(rounds), classify, merge
        self.kinds = []
        super().__init__(self._answer)

    def _answer(self, prompt):
        if prompt.output is not None:
            self.kinds.append(prompt.output.name)
            if prompt.output.name != "intents":
                return "{}"
            return self.classify.pop(0) if isinstance(self.classify, list) else self.classify
        if self.rounds and prompt.tools:
            self.kinds.append("route")
            return self.rounds.pop(0)
        self.kinds.append("merge")
        results = [m.text for m in prompt.messages if m.role == "tool"] or [
            prompt.messages[-1].text
        ]
        return self.merge or f"MERGED {results[0]}"


def fates(turn):
    return [(request.target, request.status) for request in turn.requests]


def events(turn, type):
    return [event.data for event in turn.events if event.type == type]


def event(turn, type):
    (data,) = events(turn, type)
    return data
