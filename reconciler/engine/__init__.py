"""The application: each command as a list of steps, from loading the contracts to the result."""
