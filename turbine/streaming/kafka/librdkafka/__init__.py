"""Fetches and produces through the C interface of the librdkafka that confluent-kafka ships.

confluent-kafka makes a Python object for each message, which costs more than all the rest of a
consumer's work. Here, routines move messages between librdkafka and Arrow buffers instead. Groups
and admin requests have no cost for each message, so they use confluent-kafka's own classes.
"""
