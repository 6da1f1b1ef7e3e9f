"""Routines that write bytes as text and read them back: digits, Base64 and escapes. Also CRC-32."""
