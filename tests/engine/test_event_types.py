from fanfold.conversation.events import EVENT_TYPES


def test_an_events_fields_begin_with_those_that_its_emitter_adds():
    assert EVENT_TYPES["flow_step"].fields == ["agent", "step", "previous"]
    assert EVENT_TYPES["multi_intent_queued"].fields == ["request", "target"]
    assert EVENT_TYPES["step_start"].fields == ["kind", "name", "model"]


def test_a_steps_end_may_have_any_of_its_notes_each_listed_once():
    fields = EVENT_TYPES["step_end"].fields

    assert {"status", "usage", "prompt", "arguments"} <= set(fields)
    assert len(fields) == len(set(fields))
