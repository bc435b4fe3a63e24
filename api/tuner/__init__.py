"""`sfumato.tune`: the search for faster choices than the cost model's."""
