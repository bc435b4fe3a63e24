"""`sfumato emit`: a folder with Ascend C source, its data, and what `calibrate` needs."""
