"""The kinds of feature, and the encoder that lays their terms side by side."""
