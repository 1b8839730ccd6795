"""The record of every apply: a journal as it goes, and rows in Delta tables at its end."""
