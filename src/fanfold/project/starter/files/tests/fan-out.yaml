# Run these with `fanfold test PROJECT`. A tool that is not mocked runs for real, if it is harmless.

- name: all branches succeed
  tools:
    track_order: {result: {found: true, status: in the van}, delay: 2s}
    check_refund: {result: {refundable: true, reason: it is unused}, delay: 3s}
  turns:
    - say: Where is order 1001, and can I get a refund?
      expect:
        reply: |
          Order 1001 is in the van.

          Order 1001 can be refunded: it is unused.
        requests:
          - {target: Order_Tracker, status: answered}
          - {target: Refund_Checker, status: answered}
        variables: {order_id: "1001"}
        calls:
          track_order: [{order_id: "1001"}]
        events:
          - {type: fan_out_complete, completedCount: 2, failedCount: 0}

- name: one branch fails
  tools:
    track_order: {error: the courier's database is down}
  turns:
    - say: Where is order 1001, and can I get a refund?
      expect:
        reply:
          contains: [couldn't finish, can be refunded]
          lacks: database
        requests:
          - {target: Order_Tracker, status: failed}
          - {target: Refund_Checker, status: answered}

- name: one branch times out
  tools:
    track_order: {delay: 5m}
  turns:
    - say: Where is order 1001, and when are you open?
      expect:
        reply:
          contains: [took too long, We are open]
        requests:
          - {target: Order_Tracker, status: timed_out}
          - {target: Opening_Hours, status: answered}

- name: a guard refuses one request
  variables: {refunds_paused: true}
  turns:
    - say: Where is order 1001, and can I get a refund?
      expect:
        requests:
          - {target: Order_Tracker, status: answered}
          - {target: Refund_Checker, status: refused}
        calls: {check_refund: 0}

- name: a dependent request waits for the other
  tools:
    track_order: {delay: 10s}
  turns:
    - say: Track order 1001, then check whether I can get a refund
      expect:
        reply: |
          Order 1001 is on its way, and should arrive tomorrow.

          Order 1001 can be refunded: it was bought at the full price.
        events:
          - {type: multi_intent_plan_built, relationship: dependent}
