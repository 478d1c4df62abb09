"""The reasons for an answer: finding them, testing them and showing them."""
