"""Which columns look like personal data, and the rules that would classify them."""
