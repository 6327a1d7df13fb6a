from tests.agents.test_uploads import PDF, PHOTO, claims
from tests.scenarios.recording import Recorded

SCENARIO = """\
turns:
  - say: My bike is damaged
    expect:
      questions: [{kind: attachment}]
  - attachments: {id: 007, mime_type: %s}
    expect:
      reply: Claims has [007].
"""


def test_a_scenario_sends_a_file_and_a_malformed_one_is_named_by_its_line(studio):
    studio.write(claims())
    assert studio.play(Recorded(0, SCENARIO % "image/png", ""))[0] == 0
    status, output = studio.play(Recorded(0, SCENARIO % "png", ""))
    assert (status, "recorded.yaml:5" in output, "like image/png" in output) == (1, True, True)


def test_a_recording_sends_the_files_again(studio):
    studio.write(claims())
    studio.talk(
        "My bike is damaged",
        lambda chat, _: chat.send(attachments=[PDF]),
        lambda chat, _: chat.send("Here", attachments=[PHOTO]),
    )
    turns = studio.passing().data["turns"]
    sent = [[each["mime_type"] for each in turn.get("attachments", ())] for turn in turns]
    assert sent == [[], ["application/pdf"], ["image/jpeg"]]
