"""`sfumato.judge_pass`: whether a plugin's passes are right, and what they gain."""
