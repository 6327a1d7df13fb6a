"""Follows each request through a conversation: it has one fate, and keeps its own order number."""

import re
from collections import Counter, defaultdict

from tests.simulation.world import requests_in

UNFINISHED = ("waiting", "queued")


class Requests:
    """A ticket with two orders stands for two requests, so each is counted and not just noted."""

    def __init__(self, world, seen):
        self.world, self.seen = world, seen
        self.finished = defaultdict(list)
        self.unfinished = Counter()
        self.corrections = defaultdict(set)
        self.repeats = Counter()

    def follow(self, message, turn, state, acts):
        lines = [(self.world.ticket_of(request.text), request) for request in turn.requests]
        if correction := re.search(r"(?:it's order|I meant) (\d{4})", message):
            for ticket in self.unfinished:
                self.corrections[ticket].add(correction[1])
        # Asking the same specialist about another order may replace the request, or repeat it.
        reads = [event.data for event in turn.events if event.type == "message_read"]
        repeats = sum(move["kind"] == "repeat" for read in reads for move in read["moves"])
        for target, _, orders in requests_in(message):
            # So may asking about what nobody sells, if the specialist's model takes it on.
            for ticket in (each for each in self.unfinished if target in (each.target, "Nobody")):
                self.corrections[ticket].update(orders)
                self.repeats[ticket] += repeats
        self.check_values(lines, acts)
        self.check_fates([(ticket, line) for ticket, line in lines if ticket], state)

    def own_orders(self, ticket):
        return {*ticket.orders, *self.corrections[ticket]}

    def check_values(self, lines, acts):
        served = set()
        for ticket, line in lines:
            order = line.values.get("order")
            served.add((line.target, order) if ticket else line.target)
            if ticket and line.status == "timed_out":  # what its own model had read is lost with it
                served.update((line.target, each) for each in self.corrections[ticket])
            if ticket and ticket.orders and (order or line.status == "answered"):
                by_desk = line.target == "Desk" and order is None
                assert by_desk or order in self.own_orders(ticket), f"another's value in {line}"
                self.seen["own values"] += 1
                self.seen["corrected"] += order in self.corrections[ticket]
        for act in acts:
            assert act.order != "1111", "a tool was given a value that the customer never wrote"
            # A line with no ticket is a later message for a specialist that has kept the floor.
            known = {act.target.upper(), (act.target.upper(), act.order)} & served
            assert known, f"another's value reached a tool: {act}, for {lines}"

    def check_fates(self, lines, state):
        before = set(self.unfinished)
        for ticket, line in lines:
            if line.status not in UNFINISHED:
                self.finished[ticket].append(line.status)
                self.seen["finished later"] += ticket in before
        agenda = state.thread.agenda.unfinished() if state else []
        kept = Counter(filter(None, (self.world.ticket_of(each.text) for each in agenda)))
        shown = Counter(ticket for ticket, line in lines if line.status in UNFINISHED)
        ended = Counter(ticket for ticket, line in lines if line.status not in UNFINISHED)
        in_charge = state.thread.agent if state else None
        for ticket in {ticket for ticket, line in lines if line.values} - before:
            found = shown[ticket] + ended[ticket]
            assert found >= len(ticket.orders), f"one of several values has no fate: {ticket}"
        for ticket in {*before, *shown, *ended, *kept}:
            fates = [*self.finished[ticket], *["unfinished"] * kept[ticket]]
            count = max(len(ticket.orders), 1) + self.repeats[ticket]
            assert len(fates) <= count, f"two fates for {ticket}: {fates}"
            owed = max(shown[ticket], self.unfinished[ticket] - ended[ticket])
            handed_over = ticket.target == in_charge
            assert handed_over or kept[ticket] >= owed, f"a request vanished: {ticket}"
        self.unfinished = kept
