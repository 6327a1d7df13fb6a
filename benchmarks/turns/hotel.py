"""The specialists and messages that every contender is given."""

import json

GOALS = {
    "Spa": "Book spa treatments",
    "Taxi": "Order cabs",
    "Laundry": "Collect laundry",
    "Kitchen": "Bring food to the room",
    "Reception": "Arrange a late check-out",
}
REQUESTS = {
    "Spa": "I'd like a massage this evening",
    "Taxi": "I need a taxi to the airport",
    "Laundry": "please wash my shirts",
    "Kitchen": "bring me a sandwich",
    "Reception": "let me check out late",
}
THREE = "I'd like a massage this evening, I need a taxi to the airport, and please wash my shirts"
FIVE = ", ".join(REQUESTS.values())
NEEDS = {"Kitchen": [0], "Reception": [1]}
EXAMPLES = {
    "Spa": "Book me a facial|Is the sauna free?|Can I get a massage?|A spa visit|A manicure",
    "Taxi": "Call me a cab|Get me a ride into town|Order a car|Can a driver come?|A taxi, please",
    "Laundry": "Wash my clothes|Dry-clean my suit|Iron my trousers|Take my laundry|Clean my socks",
    "Kitchen": "I am hungry|Room service|Send up a pizza|Can I order dinner?|Some coffee, please",
    "Reception": "A late check-out|Can I leave at two?|Keep my room longer|Extend my stay|Stay on",
}


def write_project(folder):
    routes = "".join(f'  - TO: {name}\n    PURPOSE: "{goal}"\n' for name, goal in GOALS.items())
    agents = "".join(f'AGENT: {name}\nGOAL: "{goal}"\n' for name, goal in GOALS.items())
    (folder / "agents").mkdir()
    desk = f'SUPERVISOR: Desk\nGOAL: "Look after guests"\nDELEGATE:\n{routes}{agents}'
    (folder / "agents" / "desk.agent.abl").write_text(desk)
    lines = [
        json.dumps({"text": text, "intents": [name]})
        for name, texts in EXAMPLES.items()
        for text in texts.split("|")
    ]
    (folder / "examples.jsonl").write_text("\n".join(lines))
