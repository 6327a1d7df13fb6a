"""What can be inferred from a model's name. The rest is learned from refusals."""

import re

OPENAI = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d+($|[-:]))")
OPENAI_REASONING = re.compile(r"o\d|gpt-5($|-(?!chat))|gpt-5\.[5-9]|gpt-[6-9]")
"""These reason unless they are told not to, and take no temperature."""
TOOLS_NEED_RESPONSES = re.compile(r"gpt-5\.[4-9]|gpt-[6-9]")
ONLY_RESPONSES = re.compile(r"(gpt-|o\d).*(-pro\b|-codex|-deep-research)|codex-|computer-use")
CLAUDE_WITH_TEMPERATURE = re.compile(r"claude-(3|\w+-4($|-[0-6]))")
HOSTED = re.compile(rf"{OPENAI.pattern}|claude-|gemini-")
"""No chat template of a server's stands between these and their replies."""

# The rest are searched for, since a gateway puts its own names before a model's.
CLAUDE = re.compile("claude", re.I)
GEMINI = re.compile("gemini", re.I)
GEMINI_3 = re.compile(r"gemini-([3-9]|\w+-latest)", re.I)
"""A temperature below its own can make it repeat itself without end."""
THINKING = re.compile(
    r"claude-[a-z]+-[5-9]|claude-mythos|gemini-(2\.5|[3-9]|[\w-]+-latest)|gpt-oss", re.I
)
ALTERNATING = re.compile("gemma|(mis|mix|minis|magis|codes|devs|pix)tral|llama-?2", re.I)
"""Their chat templates refuse two messages in a row from one side."""
UNTAGGED_THINKING = re.compile(
    r"\br1\b|qwq|thinking|reason|qwen-?3\.\d|glm-?(4\.[7-9]|[5-9])|minimax-m|nemotron", re.I
)
"""Their chat templates open the reasoning, so that only its end is marked in a reply."""
