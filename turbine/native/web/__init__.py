"""Routines that take apart the text of URLs and of IP addresses."""
