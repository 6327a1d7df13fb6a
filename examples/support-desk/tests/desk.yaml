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
