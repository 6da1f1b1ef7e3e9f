"""What every layer needs of Arrow: helpers for arrays, and the conversion from Python's values."""
