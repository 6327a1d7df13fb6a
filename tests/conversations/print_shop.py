"""A print shop's counter, and a scripted model that works at it."""

import json
import re

from fanfold.testing import ScriptedModel, tool_call

EXAMPLES = {
    "progress": [
        "Is my print job ready?",
        "Is job 2210 ready yet",
        "How far along is my job?",
        "Has job 8120 been printed",
        "When will my flyers be ready to collect?",
    ],
    "invoice": [
        "Send me the invoice",
        "I need the invoice for job 2210",
        "Can I have a copy of my invoice?",
        "What was I billed for my job",
        "Email me the receipt for that job",
    ],
    "hours": [
        "What are your opening hours?",
        "When do you close today",
        "Are you open on Saturday?",
        "What time do you open",
    ],
    "cancel": [
        "Cancel my print job",
        "Please cancel job 2210",
        "I want to cancel the job",
        "Stop the print run, I don't need it",
    ],
    "courier": [
        "I need a courier",
        "Book a courier from Leith to Portobello",
        "Can a courier take my boxes across town?",
        "Get me a bike courier",
    ],
    "booklets": [
        "Quote me for booklets",
        "How much would some booklets cost?",
        "I'd like a quote for 10 copies of a booklet",
        "Price for a stapled booklet with 8 pages",
    ],
    "credit": [
        "Add credit to my copy card",
        "Put 20 credit on my copy card",
        "I want to load credit on the card",
        "My copy card needs more credit",
    ],
    "person": [
        "Can I speak to a person?",
        "Get me a human",
        "I want to talk to someone at the shop",
        "Let me speak with the manager",
    ],
}

JOB = 'prompt: "What is the job number?"\nextraction_pattern: "[0-9]{4}"'
DISTRICTS = "options: [Leith, Portobello, Morningside, Gorgie]"
ASK_JOB = "What is the job number?"
HOURS = "We open at nine."
TWO = "What are your opening hours? Also, the invoice for job 4417 please"

ROUTES = """\
DELEGATE:
  - TO: Progress
    WHEN: intent.category == "progress" AND job IS SET
    INPUT:
      job: job
  - TO: Invoice
    WHEN: intent.category == "invoice" AND job IS SET
    INPUT:
      job: job
  - TO: Hours
    WHEN: intent.category == "hours"
HANDOFF:
  - TO: Cancel
    WHEN: intent.category == "cancel"
    RETURN: true
    PASS: [job]
  - TO: Courier
    WHEN: intent.category == "courier"
    RETURN: true
  - TO: Booklets
    WHEN: intent.category == "booklets"
    RETURN: true
  - TO: Credit
    WHEN: intent.category == "credit"
    RETURN: true
"""
ESCALATE = """\
ESCALATE:
  triggers:
    - WHEN: intent.category == "person"
      REASON: "Wants the owner"
      PRIORITY: medium
"""


def counter(strategy="parallel", routes=ROUTES, escalate=ESCALATE, more=""):
    return f"""\
SUPERVISOR: Counter
GOAL: "Serve the customers of a print shop"
MULTI_INTENT:
  enabled: true
  strategy: {strategy}
  max_intents: 4
INTENTS:
  progress: "Whether a print job is ready"
  invoice: "The invoice for a print job"
  hours: "Opening hours"
  cancel: "Cancelling a print job"
  courier: "Booking a courier"
  booklets: "A quote for booklets"
  credit: "Adding credit to a copy card"
  person: "Speaking to a person"
GATHER:
  job:
    prompt: "What is the job number?"
    extraction_pattern: "[0-9]{{4}}"
    required: false
{routes}{escalate}{more}"""


def gather(**fields):
    """The GATHER block of a flow step."""
    lines = ["    GATHER:"] if fields else []
    for name, keys in fields.items():
        lines += [f"      - {name}:", *(f"          {line}" for line in keys.splitlines())]
    return "".join(f"{line}\n" for line in lines)


def specialist(name, goal, says, *, confirm="never", **fields):
    """A flow that asks for its fields, gives them to the tool of its own name, and `says` so."""
    tool = name.lower()
    kinds = {key: "number" if "number\n" in keys else "string" for key, keys in fields.items()}
    return f"""\
AGENT: {name}
GOAL: "{goal}"
TOOLS:
  {tool}_tool({", ".join(f"{key}: {kind}" for key, kind in kinds.items())}) -> object
    description: "{goal}"
    confirm: {confirm}
FLOW:
  entry_point: ask
  ask:
    REASONING: false
{gather(**fields)}    THEN: act
  act:
    REASONING: false
    CALL: {tool}_tool({", ".join(fields)}) AS done
    ON_FAIL:
      RESPOND: "Left as it was."
      THEN: COMPLETE
    RESPOND: "{says}"
    THEN: COMPLETE
"""


SPECIALISTS = {
    "Progress": specialist("Progress", "Check a print job", "Job {{job}} is ready.", job=JOB),
    "Invoice": specialist("Invoice", "Send an invoice", "Invoice {{job}} is sent.", job=JOB),
    "Hours": specialist("Hours", "Give the opening hours", HOURS),
    "Cancel": specialist(
        "Cancel", "Cancel a print job", "Job {{job}} is cancelled.", confirm="always", job=JOB
    ),
    "Courier": specialist(
        "Courier",
        "Book a courier",
        "A courier goes from {{origin}} to {{destination}}.",
        destination=f'prompt: "Where is it going to?"\n{DISTRICTS}',
        origin=f'prompt: "Where is it collected from?"\n{DISTRICTS}',
    ),
    "Booklets": specialist(
        "Booklets",
        "Quote for booklets",
        "Quoted {{copies}} copies of {{pages}} pages.",
        copies='type: number\nprompt: "How many copies?"',
        pages='type: number\nprompt: "How many pages?"',
    ),
    "Credit": specialist(
        "Credit",
        "Add credit to a copy card",
        "Added {{amount}}.",
        confirm="always",
        amount='type: number\nprompt: "How much credit?"',
    ),
}

IDENTITY = """\
  - TO: Identity
    WHEN: intent.category == "cancel" AND email IS NOT SET
    RETURN: true
    ON_RETURN:
      ACTION: resume_intent
      MAP:
        email: email
"""
IDENTIFIES = specialist(
    "Identity", "Check who it is", "Thank you.", email='prompt: "Your email?"\ntype: email'
)

PICKUP = specialist(
    "Pickup",
    "Move the collection of a print job to another day",
    "Job {{job}} is collected on {{day}}.",
    job=JOB,
    day='type: date\nprompt: "Which day?"',
).replace("confirm: never", "confirm: never\n    side_effects: true")
MOVE = "move the collection of job 4417"

_KEYWORDS = {
    "cancel": "Cancel",
    "invoice": "Invoice",
    "ready": "Progress",
    "open": "Hours",
    "courier": "Courier",
    "booklet": "Booklets",
    "credit": "Credit",
}
_BETWEEN_REQUESTS = re.compile(r"(?:[,?.]? and (?:also )?|[?.] (?:Also, )?)(?=[a-zA-Z])")


def requests_in(message):
    """What a fair model finds: a target and its words, for each part that has a keyword."""
    for words in _BETWEEN_REQUESTS.split(message):
        if targets := [to for key, to in _KEYWORDS.items() if key in words.lower()]:
            yield targets[0], words


def route(target, words, **arguments):
    kind = "delegate" if target in ("Progress", "Invoice", "Hours") else "handoff"
    return tool_call(f"{kind}_to_{target}", request=words, **arguments)


def reading(*, answer=None, decision=None, correct=None, cancel=None, request=None, field="job"):
    """A model's reading of a message, while one question is open."""
    moves = {
        "answers": answer and {"question": 1, "text": answer, "decision": decision},
        "corrections": correct and {"question": 1, "field": field, "text": correct},
        "cancellations": cancel and {"question": 1, "text": cancel},
        "requests": request and {"text": request},
    }
    return {kind: [move] if move else [] for kind, move in moves.items()}


class Clerk(ScriptedModel):
    """Routes by keyword, and repeats what specialists say. `script` overrules it for a turn.

    Its keys are `routes` for the first routing round, `specialist` for a function that speaks for
    a reasoning child, and the names of the structured calls: `answers`, `fields` and `intents`.
    """

    def __init__(self):
        self.script, self.kinds = {}, []
        super().__init__(self._answer)

    def _answer(self, prompt):
        if prompt.output is not None:
            self.kinds.append(prompt.output.name)
            return self.script.get(prompt.output.name, {})
        last = max(at for at, each in enumerate(prompt.messages) if each.role == "user")
        said = prompt.messages[last].text
        results = [each.text for each in prompt.messages[last:] if each.role == "tool"]
        if "specialist" in self.script and "Counter" not in prompt.system.splitlines()[0]:
            self.kinds.append("specialist")
            return self.script["specialist"](prompt, said, results)
        if results or not any("_to_" in tool.name for tool in prompt.tools):
            self.kinds.append("merge")
            told = re.findall(r"succeeded: (.+)", "\n".join(results) or said)
            return " ".join(dict.fromkeys(told)) or "Sorry, that is not done."
        self.kinds.append("route")
        if "routes" in self.script:
            return self.script.pop("routes")
        return [
            route(target, words, **({"job": job} if job else {}))
            for target, words in requests_in(said)
            for job in re.findall(r"\b\d{4}\b", words) or [None]
        ] or "That is not something we do."


def examples():
    return "".join(
        json.dumps({"text": text, "intents": [intent]}) + "\n"
        for intent, texts in EXAMPLES.items()
        for text in texts
    )


def ledger(turn):
    return [(each.target, each.status, each.values) for each in turn.requests]


def fates(turn):
    return [(each.target, each.status) for each in turn.requests]


def asked(turn):
    return [question.kind for question in turn.questions]


def events(turn, type):
    return [event.data for event in turn.events if event.type == type]


def moved(shop):
    return [call for call in shop.done if call[0] == "pickup"]
