"""The functions of dates, times and durations, with their calendar, time zones and formats."""
