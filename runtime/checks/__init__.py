"""What may stop a run or warn about it, and the words that say why."""
