- name: each request has its own order
  turns:
    - say: Where is order 1001, and can I return order 1002?
      expect:
        requests:
          - {target: Order_Tracker, status: answered, values: {order_id: 1001}}
          - {target: Refund_Checker, status: answered, values: {order_id: 1002}}

- name: a specialist asks, and acts only on a yes to the corrected order
  tools:
    cancel_order: {result: {cancelled: true}}
  turns:
    - say: Please cancel order 1024
      expect:
        reply: Should the money go to your card, or to a voucher?
    - say: My card
      expect:
        questions: [{kind: confirmation}]
    - say: No wait, it's 1042
      expect:
        questions: [{kind: confirmation}]
        calls: {cancel_order: 0}
    - say: Yes please
      expect:
        calls:
          cancel_order: [{order_id: 1042, refund_method: card}]

- name: a customer asks for a person
  tools: {helpdesk: {}}
  turns:
    - say: Could I talk to someone, please?
      expect:
        status: escalated
        calls: {helpdesk: 1}
