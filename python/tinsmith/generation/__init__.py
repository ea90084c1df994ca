"""Text from a language model: its files, its compilation, sampling and the tokenizer."""
