- name: an article answers beside a specialist
  turns:
    - say: Where is order 1001, and can I pay with PayPal?
      expect:
        reply:
          contains: You can pay with Visa
        requests:
          - {target: Order_Tracker, status: answered}
          - {target: help, status: answered}
