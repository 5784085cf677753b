"""Helpers that know no astronomy: whole files, threads, messages, settings and checks."""
