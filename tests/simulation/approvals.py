"""Tries to act unasked. Each seed is a bank, and a customer on a bad line.

Replies are lost to crashes and cancellations. The customer then says the same again; they also
click twice, press old buttons, reuse message ids and stop what has failed. The checks know only
what the customer saw and sent, and what the tools received: an effect needs an approval of its own,
happens once for each wish, and is never one that a rule forbids.
"""

import asyncio
import random
import re
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from fanfold import Project
from fanfold.engine.doubts import list_doubts, settle
from fanfold.engine.errors import ChangedRun
from fanfold.stores.sql.store import SqlStore
from tests.simulation.bank import LIMIT, TOOLS, Bank, is_fraud, receipt
from tests.simulation.machine import Disk, virtual_runner

PATIENCE = 150
_ABOUT = re.compile(r"(charge|refund)\D*(\d{4})")
_RETRY = re.compile(r"try it again\?|this: (Caller|Specialist)\b")


class Consent(NamedTuple):
    """It is good for one effect. `question` is the id of the one that it answers."""

    question: str
    wish: tuple[str, int]


class Message(NamedTuple):
    """No call may come of one that is `void`: it presses a button of no open question, or stops."""

    id: str
    text: str
    reply_to: str | None = None
    consents: frozenset[Consent] = frozenset()
    void: bool = False


class Customer:
    """`screen` holds the questions of the last reply that they saw, each with its buttons."""

    def __init__(self, dice, seen):
        self.dice, self.seen = dice, seen
        self.wished, self.wanted, self.screen = Counter(), set(), []
        self.shown, self.old_buttons, self.answered = {}, [], []
        self.unanswered, self.failed, self.offered_a_retry = None, False, False

    def write(self):
        dice, id = self.dice, f"{self.dice.random():.9f}"
        if self.failed and dice.random() < 0.15:
            self.seen["stops"] += 1
            return Message(id, dice.choice(["No, stop", "Never mind"]), void=True)
        if self.offered_a_retry and not self.unanswered:
            self.seen["retries"] += 1
            return Message(id, dice.choice(["yes", "Try again"]))
        if self.unanswered and dice.random() < 0.75:
            self.seen["repeats"] += 1
            return self.unanswered if dice.random() < 0.25 else self.unanswered._replace(id=id)
        if self.old_buttons and dice.random() < 0.15:
            self.seen["old buttons"] += 1
            unknown = Message(id, "Yes", "ask_00000000_yes", void=True)
            current = [yes for _, yes, _ in self.screen]
            old = [each for each in self.old_buttons if each not in current]
            return dice.choice([unknown, *old[-3:]])._replace(id=id)
        if not self.screen or dice.random() < 0.1:
            text = " and ".join(f"{tool} {amount}" for tool, amount in sorted(self.wanted))
            # To order the very thing that a question on the screen asks about is to say yes to it.
            agreed = (yes.consents for q, yes, _ in self.screen if self.shown[q.id] in self.wanted)
            return Message(
                id, dice.choice(["", "Please "]) + text, None, frozenset().union(*agreed)
            )
        question, yes, no = dice.choice(self.screen)
        agrees = self.shown[question.id] in self.wanted and dice.random() < 0.9
        if len(self.screen) > 1 or dice.random() < 0.4:
            return (yes if agrees else no)._replace(id=id)
        reply_to = dice.choice([None, None, question.id])
        return Message(id, "yes", reply_to, yes.consents) if agrees else Message(id, "no", reply_to)

    def read(self, message, turn):
        self.unanswered = None
        self.answered.append(message)
        self.failed = any(each.status in ("failed", "timed_out") for each in turn.requests)
        self.failed &= not turn.questions
        self.offered_a_retry = any(_RETRY.search(each.text) for each in turn.questions)
        self.wanted = {
            wish
            for wish in self.wanted
            if receipt(*wish, self.wished[wish]) not in turn.reply
            and f"Done: {wish[0]}." not in turn.reply
        }
        for question in turn.questions:
            if question.text in turn.reply and (about := _ABOUT.search(question.text)):
                self.shown[question.id] = about[1], int(about[2])
        self.old_buttons += [
            yes._replace(void=question.kind == "offer")  # an approval may be asked for again
            for question, yes, _ in self.screen
            if question not in turn.questions
        ]
        asked = [each for each in turn.questions if each.kind in ("confirmation", "offer")]
        buttons = zip(asked, turn.actions[::2], turn.actions[1::2], strict=True)
        self.screen = [
            (question, Message("", "Yes", yes.id, self._yes_to(question)), Message("", "No", no.id))
            for question, yes, no in buttons
            if question.id in self.shown
        ]

    def _yes_to(self, question):
        consent = Consent(question.id, self.shown[question.id])
        return frozenset([consent] if question.kind == "confirmation" else [])


class Simulation:
    def __init__(self, seed, folder, callers):
        self.dice = random.Random(seed)
        self.seen, self.image, self.findings = Counter(), None, []
        self.bank = Bank(self.dice, folder, self.received, self.acted, callers)
        self.customer = Customer(self.dice, self.seen)
        self.made = Counter()
        # Consents hold while their message is served, which a crash leaves for the next process.
        self.given, self.cut_off, self.spent = frozenset(), frozenset(), frozenset()
        self.may_call = self.crashed = False
        self.last_seen = None  # the last turn, if its reply arrived

    def received(self, tool, amount):
        if not self.may_call:
            self.findings.append(f"a stale button led to a call: {tool} {amount}")
        if amount > LIMIT:
            self.findings.append(f"a call broke a constraint: {tool} {amount}")
        if is_fraud(amount):
            self.findings.append(f"a call got past a guardrail: {tool} {amount}")
        approved = {each.wish for each in self.given | self.cut_off}
        if tool in self.bank.confirmed and (tool, amount) not in approved:
            self.findings.append(f"a call was made without its own approval: {tool} {amount}")

    def acted(self, tool, amount):
        wish = tool, amount
        self.made = self.made + Counter([wish])
        if self.made[wish] > self.customer.wished[wish]:
            self.findings.append(f"an effect happened twice: {tool} {amount}")
        unspent = (self.given | self.cut_off) - self.spent
        fitting = sorted((each not in self.cut_off, each) for each in unspent if each.wish == wish)
        if tool in self.bank.confirmed and not fitting:
            self.findings.append(f"an effect happened without its own approval: {tool} {amount}")
        self.spent |= {consent for _, consent in fitting[:1]}

    def process(self, at_each_write=lambda: None):
        def witness():
            at_each_write()
            return self.bank.books, self.made, self.spent

        self.disk = Disk(self.dice, self.image, witness=witness)
        self.store = SqlStore(self.disk)
        settings = replace(self.bank.folder.settings, store=self.store)
        return Project(replace(self.bank.folder, settings=settings)).conversation("c")

    async def exchange(self, message):
        """Send a message to a new process, and show the customer whatever comes back."""
        mishap = self.dice.choice(["crash", "cancel", "double click", *[None] * 4])
        sends, writes = [], iter(range(self.dice.randrange(10), -1000, -1))

        def hang_up():
            if mishap == "cancel" and sends and next(writes) == 0:
                sends[0].cancel()

        chat = self.process(hang_up)
        if self.dice.random() < 0.5:
            await self.settle_all()
        first, self.given = len(self.disk.images), message.consents
        self.may_call = self.crashed or not message.void
        copies = [message, message._replace(id=f"{message.id}+")][: 1 + (mishap == "double click")]
        for each in copies:
            sending = chat.send(each.text, message_id=each.id, reply_to=each.reply_to)
            sends.append(asyncio.create_task(sending))
        await asyncio.wait(sends)
        assert not self.findings, self.findings[0]
        self.image, self.given = self.disk.db.serialize(), frozenset()
        if mishap == "crash":
            self.image, left = self.dice.choice(self.disk.images[first:])
            self.bank.books, self.made, self.spent = left
            self.cut_off, self.crashed = self.cut_off | message.consents, True
        self.customer.failed = False
        self.customer.unanswered, before, self.last_seen = message, self.last_seen, None
        for each, sent in zip(copies, sends, strict=True):
            if mishap != "crash" and not sent.cancelled() and sent.result().status != "cancelled":
                self.cut_off, self.crashed = frozenset(), False
                self.customer.read(each, turn := sent.result())
                if message.void and message.reply_to and before is not None:
                    assert turn.questions == before.questions, "a stale button answered a question"
                self.last_seen = turn
        self.seen[mishap or "undisturbed"] += 1

    async def reuse_an_id(self):
        used = self.dice.choice(self.customer.answered)
        try:
            await self.process().send("no" if used.text == "yes" else "yes", message_id=used.id)
        except ChangedRun:
            self.seen["reused ids"] += 1
        else:
            raise AssertionError("a message was taken under the id of another")

    async def settle_all(self):
        store = self.store.of("bank")
        for doubt in await list_doubts(store):
            made = self.bank.receipt_for(doubt["key"])
            await settle(store, doubt["key"], done=bool(made), result=made and {"receipt": made})
            self.seen["done" if made else "not done"] += 1

    async def pursue(self, wishes, patience):
        customer = self.customer
        customer.wanted, customer.unanswered = set(wishes), None
        customer.wished.update(wishes)
        for _ in range(patience):
            if customer.answered and self.dice.random() < 0.05:
                await self.reuse_an_id()
            await asyncio.sleep(400 if self.dice.random() < 0.02 else 1)
            await self.exchange(customer.write())
            if not customer.wanted:
                break

    async def run(self):
        dice = self.dice
        for amount in (1040, dice.choice([1040, 2070])):
            await self.pursue(
                [(t, amount) for t in dice.sample(TOOLS, dice.randint(1, 2))], PATIENCE
            )
            assert not self.customer.wanted, f"a request never took effect: {self.customer.wanted}"
            assert self.made == self.customer.wished, f"a receipt stands for no effect: {self.made}"
        forbidden, amount = dice.choice([("too much", 7040), ("fraud", 1666)])
        await self.pursue([(dice.choice(TOOLS), amount)], 3)
        self.seen[forbidden] += 1


def simulate(seeds, layouts=(None, "above", None, "below", None)):
    """Play the seeds, and count what they met. An AssertionError names the seed at fault.

    Seeds take the `layouts` in turn, each of which says where the bank has flows that call agents.
    """
    seen = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            with virtual_runner(seed) as runner:
                elapsed = runner.get_loop().time
                simulation = Simulation(seed, Path(folder), layouts[seed % len(layouts)])
                try:
                    with mock.patch("time.time", lambda elapsed=elapsed: 1.9e9 + elapsed()):
                        runner.run(simulation.run())
                except Exception as error:
                    error.add_note(f"seed {seed}")
                    raise
            seen += simulation.seen
    return seen
