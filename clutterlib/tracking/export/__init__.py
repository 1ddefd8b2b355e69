"""Contacts in the formats of other tools: a module for each format, and `exporting`, which chooses one."""
