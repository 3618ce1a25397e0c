"""For subscribers: a place that is kept, word to people, and the description of the topics."""
