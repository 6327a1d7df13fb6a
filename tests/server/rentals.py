"""A shop whose replies hold every kind of rich content, and that asks for a file."""

import json

BIKES = [
    {"name": "City", "price": 12, "sku": "c1", "cost": "margin-4"},
    {"name": "Tandem", "price": 30, "sku": "t2", "cost": "margin-9"},
    {"name": "Cargo", "price": 45, "sku": "g3", "cost": "margin-7"},
]
HOSTILE = "<img src=x onerror=alert(1)> **[Pay](https://evil.example)**"

RENTALS = (
    f"""\
AGENT: Rentals
GOAL: "Rent out bikes"
ON_START:
  SET: bikes = {json.dumps(BIKES)}
  SET: odd = "{HOSTILE}"
FLOW:
  menu:
    REASONING: false
    RESPOND: "What would you like to see?"
    FORMATS:
      QUICK_REPLIES:
        - {{id: cards, label: Bikes}}
        - {{id: figures, label: Prices}}
        - {{id: others, label: More}}
    ON_INPUT:
      - IF: input == "cards"
        THEN: cards
      - IF: input == "figures"
        THEN: figures
      - IF: input == "others"
        THEN: others
      - IF: input == "odd"
        THEN: odd
      - IF: input == "claim"
        THEN: claim
"""
    + """\
  cards:
    REASONING: false
    RESPOND: "These are free today."
    FORMATS:
      MARKDOWN: "These are **free** right now."
      SLACK: "for-slack-only"
      CAROUSEL:
        from: bikes
        template:
          title: "{{name}}"
          subtitle: "€{{price}} a day"
          imageUrl: "https://cdn.example/{{sku}}.png"
          buttons:
            - {id: rent, label: Rent, value: "hidden-{{sku}}"}
    ON_ACTION:
      rent:
        RESPOND: "Rented {{input}}."
        THEN: menu
  figures:
    REASONING: false
    FORMATS:
      TABLE:
        columns: [{key: name, header: Bike}, {key: price, header: A day, align: right}]
        rows: "{{bikes}}"
      KPI: {label: Free bikes, value: "{{bikes.length}}", unit: of 8, trend: down}
      PROGRESS: {label: Booked, value: 5, max: 8}
    THEN: menu
  others:
    REASONING: false
    RESPOND: "More about us:"
    FORMATS:
      LIST:
        title: Depots
        items:
          - title: Harbour
            subtitle: Open until six
            defaultActionUrl: "https://shop.example/harbour"
          - title: Station
      IMAGE: {url: "https://cdn.example/map.png", alt: A map of the depots}
      FILE: {url: "https://shop.example/terms.pdf", filename: terms.pdf}
      CHART: {type: bar, title: Rides, data: [{label: May, value: 40}]}
      FORM: {title: Tell us, fields: [{id: day, type: input, label: Which day}]}
      FEEDBACK: {prompt: How did we do, type: thumbs}
    THEN: menu
  odd:
    REASONING: false
    RESPOND: "Odd ones:"
    FORMATS:
      HTML: "<script>alert(1)</script>"
      LIST:
        items:
          - {title: "{{odd}}", defaultActionUrl: "javascript:alert(1)"}
          - {title: Bank, defaultActionUrl: "https://bank.example@evil.example"}
      TABLE:
        columns: [{key: a, header: "{{odd}}"}]
        rows: [{a: "{{odd}}"}]
      PROGRESS: {value: "{{odd}}"}
      CAROUSEL:
        - title: Card
          buttons: [{label: "https://bank.example", url: "https://other.example/pay"}]
    THEN: menu
  claim:
    REASONING: false
    AWAIT_ATTACHMENT:
      name: photo
      prompt: "Send a photo."
    RESPOND: "Got it."
    THEN: menu
"""
)


def write_rentals(folder):
    (folder / "agents").mkdir(parents=True)
    (folder / "agents" / "rentals.agent.abl").write_text(RENTALS, encoding="utf-8")
    (folder / "fanfold.toml").write_text("")
    return folder
