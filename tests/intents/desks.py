"""Model-written intents for the detector's tests."""

from fanfold.intents.request import Intent

REFUND = Intent(
    "refund",
    "Decide whether an order can be refunded",
    (
        "Can I get a refund?",
        "I want my money back",
        "Is my order eligible for a refund?",
        "Can I return this item?",
        "Refund my purchase please",
    ),
)
SHIPPING = Intent(
    "shipping",
    "Report the shipping status of an order",
    (
        "Track order 77",
        "Has my package shipped?",
        "My delivery is late",
        "When will my parcel arrive?",
        "What's the shipping status?",
    ),
)
BILLING = Intent(
    "billing",
    "Invoices, charges and payment methods",
    (
        "I need a copy of my invoice",
        "Update my credit card",
        "Why is my bill so high?",
        "There is a wrong charge on my card",
        "My payment failed",
    ),
)
CANCEL = Intent(
    "cancel",
    "End a subscription",
    (
        "Cancel my subscription",
        "I want to stop my membership",
        "End my plan",
        "How do I unsubscribe?",
        "Close my account",
    ),
)


def categories(detection):
    return [request.category for request in detection.requests]
