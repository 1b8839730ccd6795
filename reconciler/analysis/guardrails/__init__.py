"""The checks that block a plan or fail a drift check."""
