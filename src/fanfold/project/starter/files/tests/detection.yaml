- name: a single request
  turns:
    - say: Where is my parcel?
      expect:
        questions: [{text: "What is your order number?"}]
    - say: 1002
      expect:
        reply: Order 1002 is at your local pickup point.
        no_events: fan_out_start

- name: an unknown request
  turns:
    - say: What is the capital of Peru?
      expect:
        reply:
          contains: I can help with
        requests: [{target: null, status: dropped}]

# `detect` stands in for the local detector, so these do not depend on examples.jsonl.
- name: two requests for one agent
  turns:
    - say: Where is order 1001, and when will it arrive?
      detect:
        - {intent: tracking, text: Where is order 1001}
        - {intent: tracking, text: when will it arrive}
      expect:
        requests:
          - {target: Order_Tracker, status: answered}
          - {target: Order_Tracker, status: answered}

- name: a second request at the threshold is served
  turns:
    - say: Order 1001? And your hours?
      detect:
        - {intent: tracking, confidence: 0.9}
        - {intent: opening_hours, confidence: 0.6}
      expect:
        requests: [{status: answered}, {status: answered}]

- name: a second request under the threshold is dropped
  turns:
    - say: Order 1001? And your hours?
      detect:
        - {intent: tracking, confidence: 0.9}
        - {intent: opening_hours, confidence: 0.59}
      expect:
        requests: [{status: answered}, {status: dropped}]
        events:
          - {type: intent_dropped, reason: below_threshold}
