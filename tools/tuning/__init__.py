"""The search for faster choices than the cost model's, and the file that keeps them."""
