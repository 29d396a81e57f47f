"""Atomic writes, tables and text."""
