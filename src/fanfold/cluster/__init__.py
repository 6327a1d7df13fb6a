"""Execution of runs on many machines.

It needs the `cluster` extra.

The store holds each run and its place in line. Temporal sees to it that one worker at a time is
moving each line on, and finds another when that one falls silent.
"""
