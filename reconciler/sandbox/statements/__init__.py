"""The statements. Each reads its own tokens and acts at once; a failure rolls the transaction back."""
