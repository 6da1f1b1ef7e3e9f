"""Routines on bytes: digits, Base64 and escapes both ways, a check of UTF-8, and a checksum."""
