"""`sfumato.plan`: which batch, chips and quantisation to serve a language model with."""
