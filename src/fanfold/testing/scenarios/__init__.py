"""`fanfold test`: conversations written in YAML, played on virtual time against mocks."""
