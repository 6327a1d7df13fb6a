- name: an article answers beside a specialist
  turns:
    - say: Where is order 1001, and do you sell gift cards?
      expect:
        reply:
          contains: We sell digital gift cards
        requests:
          - {target: Order_Tracker, status: answered}
          - {target: help, status: answered}
