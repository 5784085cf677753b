"""One file for each method, and the contract that they share."""
