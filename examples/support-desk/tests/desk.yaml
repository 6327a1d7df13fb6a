- name: two requests get one reply
  turns:
    - say: Is order 1042 refundable, and where is it?
      expect:
        reply:
          contains: [Order 1042 is refundable, on its way]
        events:
          - {type: fan_out_start, targets: [Refunds, Shipping]}

- name: a model routes and merges
  model:
    Support_Desk:
      - calls:
          - {tool: delegate_to_Refunds, arguments: {request: Is order 1042 refundable}}
          - {tool: delegate_to_Shipping, arguments: {request: where is it}}
      - It is, and it is on its way.
  turns:
    - say: Is order 1042 refundable, and where is it?
      expect:
        reply: It is, and it is on its way.
        calls: {check_refund: 1, track_parcel: 1}

- name: each request has its own order
  turns:
    - say: Where is order 1042, and can I return order 1038?
      expect:
        requests:
          - {target: Shipping, status: answered, values: {order_id: 1042}}
          - {target: Refunds, status: answered, values: {order_id: 1038}}

- name: a follow-up repeats the request with another order
  turns:
    - say: Can I return order 1038?
    - say: And 1040?
      expect:
        requests: [{target: Refunds, values: {order_id: 1040}}]

- name: one request names two orders
  turns:
    - say: Where are orders 1040 and 1041?
      expect:
        calls:
          track_parcel: [{order_id: 1040}, {order_id: 1041}]

- name: a cancellation is approved again after a correction
  tools:
    cancel_order: {result: {status: cancelled, item: camping stove, amount: $79.99}}
  turns:
    - say: Cancel order 1034
      expect:
        reply: Shall I cancel order 1034?
    - say: No wait, it's 1043
      expect:
        reply: {contains: "Shall I cancel order 1043?"}
        calls: {cancel_order: 0}
    - say: Yes, cancel it
      expect:
        calls:
          cancel_order: [{order_id: 1043}]

- name: a specialist asks again after a side question
  tools:
    move_delivery: {result: {status: moved, day: Friday}}
  turns:
    - say: Can you deliver order 1042 on a different day?
      expect:
        reply: On which day should order 1042 come?
    - say: How much was I charged for 1040?
      expect:
        reply:
          contains: [Order 1040 was charged 2 times, "On which day should order 1042 come?"]
    - say: Friday
      expect:
        requests: [{target: Rescheduling, status: answered, values: {order_id: 1042}}]

- name: a customer asks for a person
  tools: {helpdesk: {}}
  turns:
    - say: Could I talk to someone, please?
      expect:
        status: escalated
        calls: {helpdesk: 1}

- name: a person is offered after two misses
  tools: {helpdesk: {}}
  turns:
    - say: Who won the football?
    - say: What is the capital of Peru?
      expect:
        questions: [{kind: offer}]
    - say: Yes please
      expect:
        status: escalated
