"""The reasons for an answer: finding attended paths, naming reasons and showing them."""
