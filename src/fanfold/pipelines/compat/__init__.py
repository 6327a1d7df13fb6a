"""The types that programs written for n00dles use, as views of the journal and its events."""
