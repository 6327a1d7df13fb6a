import sys

import pytest

from fanfold.intents.local import EncoderError, LocalDetector
from fanfold.intents.request import Intent


def test_a_python_without_onnxruntime_is_told_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(EncoderError, match="pip install onnxruntime"):
        LocalDetector([Intent("refund", "Get money back")]).load()
