"""`run --verify`: compares what each kernel stored with the evaluator's values."""
